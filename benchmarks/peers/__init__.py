"""The same job with other libraries, one script each, as their users would write it."""
