"""Sending events and alerts to the operator's own servers, without ever holding a visitor up."""
