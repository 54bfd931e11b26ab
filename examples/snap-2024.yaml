# PolicyEngine's model on the SNAP Quality Control audits of fiscal 2024 (USDA and Mathematica).
# For `fairgate audit fy2024_scored.csv --config examples/snap-2024.yaml`.
name: PolicyEngine's SNAP model, fiscal 2024
about:
  purpose: >-
    Pick SNAP cases for review. The file does not tell overpayments from underpayments, so "money overpaid"
    here includes money owed to claimants.
audit:
  id: row
  outcome: error
  weight: HWGT
  amount: error_dollars
  score: score
  capacity: 0.10
classes:
  correct: {values: [0]}
  error:   {values: [1], effect: adverse}
# The file has no sex, race or age.
groups:
  work: {column: self_employed, reference: others, values: {self-employed: [1], others: [0]}}
