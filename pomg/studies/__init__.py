"""The studies of the papers that pomg implements, as `pomg study` runs them."""
