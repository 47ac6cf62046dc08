"""The streaming app that joins the parts of multipart messages."""
