"""Automatic answers to replies: a service's text, an application's response, or the confirmation of a STOP."""
