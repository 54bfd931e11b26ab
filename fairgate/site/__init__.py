"""The review site."""

from fairgate.site.app import create_site

__all__ = ["create_site"]
