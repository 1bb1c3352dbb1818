"""A backend for Django's Tasks API: `"BACKEND": "joblane.django.JoblaneBackend"`."""

from joblane.django.backend import JoblaneBackend, setup

__all__ = ["JoblaneBackend", "setup"]
