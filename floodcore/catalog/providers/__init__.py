"""The services from which layers are downloaded."""
