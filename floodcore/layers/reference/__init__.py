"""Reference flood maps as labels on a grid."""
