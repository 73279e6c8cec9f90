"""HTTP routes and the lifespan of the web server."""
