"""The published epiConv method."""
