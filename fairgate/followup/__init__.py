"""Follow-up samples, and the findings of auditors and investigators on the cases that a model flags."""
