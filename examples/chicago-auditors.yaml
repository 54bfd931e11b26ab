# Food inspections, 2011 to 2014: City of Chicago. Not benefit audits: `fairgate explore` shows how far inspectors differ.
name: chicago-auditors
data:
  id: inspection
  person: business
  period: date
  outcome: criticalFound
  auditor: Inspector_Assigned
features:
  numeric:
    [pastFail, pastCritical, pastSerious, timeSinceLast, ageAtInspection, tobacco_retail_over_counter,
     consumption_on_premises_incidental_activity, heat_burglary, heat_garbage, heat_sanitation, temperatureMax]
classes:
  none:               {values: [0]}
  critical_violation: {values: [1], effect: adverse, capacity: 0.1}
# The data has no protected attribute, so the kind of business stands in for one.
groups:
  business_type: {column: Facility_Type, reference: Restaurant}
