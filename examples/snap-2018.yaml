# SNAP Quality Control audits (USDA and Mathematica), as snap_2018.py prepares them.
name: snap-2018
about:
  purpose: >-
    An example only. Its features hold the values that the audits corrected, so its results are optimistic.
data:
  period: fiscal_year
  outcome: STATUS
  weight: HWGT
features:
  numeric: [FSSLTDED, SHELDED, FSTOTDED, FSSTDDE2, CERTHHSZ, FSTANF, FSUNEARN, FSUSIZE, FSASSET, TANF_IND,
    LIQRESOR, RAWNET, FSERNDE2, TPOV]
classes:
  correct:      {values: [1]}
  overpayment:  {values: [2], effect: adverse, capacity: 0.08}
  underpayment: {values: [3], effect: helpful, capacity: 0.04}
# The 2018 extract has no sex, race or age, so this says nothing of fairness between those.
groups:
  certification: {column: ACTNTYPE, values: {new: [1], renewed: [2]}}
