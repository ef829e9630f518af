"""Files at a path or a URL: reading them, and replacing them whole or not at all."""
