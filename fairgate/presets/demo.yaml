name: ui-audits-demo
about:
  simulated: true
  purpose: Pick unemployment-insurance claims for a second look by a person.
  owner: Programme integrity office (simulated)
  appeal: A flag changes no payment. Any finding that follows can be appealed in the usual way.
data:
  id: case_id
  period: key_week
  outcome: finding
  weight: weight
  amount: amount
features:
  numeric: [base_period_wage, high_quarter_wage, weekly_benefit, employers, job_contacts]
  categorical: [state, occupation, separation, filing_method, redetermined]
  dates: [claim_date]
  derived:
    high_quarter_share: {ratio: [high_quarter_wage, base_period_wage]}
classes:
  correct:      {values: [No error]}
  overpayment:  {values: [Overpayment],  effect: adverse, capacity: 0.08, min_recall: 0.25}
  underpayment: {values: [Underpayment], effect: helpful, capacity: 0.04, min_recall: 0.12}
  wrong_issue:  {values: [Wrong issue],  effect: neutral, capacity: 0.01}
groups:
  sex:  {column: sex, reference: men, values: {men: [M], women: [F]}}
  race: {column: race, reference: White}
  age:  {column: age, bands: [25, 55], reference: "25-54"}
labels:
  base_period_wage:   {label: base-period wage, unit: $}
  high_quarter_wage:  {label: best-quarter wage, unit: $}
  high_quarter_share: {label: best-quarter wage share}
  weekly_benefit:     {unit: $}
  employers:          {label: employer count}
  job_contacts:       {label: job-contact count}
  separation:         {label: reason for leaving the job}
  redetermined:       {label: earlier decision, codes: {"Yes": redetermined, "No": not redetermined}}
worklist:
  columns: [state]
screen:
  - {flag: overpayment, when: {job_contacts: {at_most: 0}}}
  - {flag: underpayment, when: {employers: {above: 3}}}
