"""Take audits in, read them back, and erase them."""
