"""The data behind the page's linked views."""
