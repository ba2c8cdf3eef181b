"""Pictures in a browser: the server, the operator's page, and the preview of `genpd live`."""
