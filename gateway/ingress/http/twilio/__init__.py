"""Twilio's Messages API. docs/twilio-api.md lists the differences."""
