# Extracts of unemployment-insurance audits from Benefit Accuracy Measurement (BAM).
# This config has been tried on simulated rows only. Map your state's column names under `aliases`,
# and its outcome and group codes under `values`.
name: ui-audits
about:
  purpose: Pick unemployment-insurance claims for a second look by a person.
data:
  id: case_id
  period: key_week
  outcome: finding
  weight: weight
  amount: amount
  aliases: {}   # as in {base_period_wage: [BPW_BEFORE], finding: [KW_ACTION]}
# CHECK: use each field as it stood before the investigation. BAM keeps many both before and after.
features:
  numeric: [base_period_wage, high_quarter_wage, weekly_benefit, remaining_balance, employers, job_contacts]
  categorical: [state, occupation, separation, nonseparation, filing_method, redetermined]
  dates: [claim_date]
  derived:
    high_quarter_share: {ratio: [high_quarter_wage, base_period_wage]}
  optional: [remaining_balance, nonseparation, employers]
classes:
  correct:      {values: [No error]}
  overpayment:  {values: [Overpayment],  effect: adverse, capacity: 0.08, min_recall: 0.30}
  underpayment: {values: [Underpayment], effect: helpful, capacity: 0.04, min_recall: 0.12}
  wrong_issue:  {values: [Wrong issue],  effect: neutral, capacity: 0.01}
groups:
  sex:  {column: sex, reference: men, values: {men: [M], women: [F]}}
  race: {column: race, reference: White}
  age:  {column: age, bands: [25, 55], reference: "25-54"}
