"""The model bundle: encoding, trees, calibration and cut-offs."""
