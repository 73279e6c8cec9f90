"""Raw Sentinel-1 GRD products to terrain-flattened gamma0 GeoTIFFs, which `floodcore.scenes` reads."""
