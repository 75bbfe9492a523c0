"""Labels, mixtures and markers from the annotations of an atlas."""
