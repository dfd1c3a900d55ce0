"""The estimator contract, feature encoding, the training engine and every method but RUAD."""
