# The City of Chicago's model of food inspections (copyright 2014 City of Chicago, MIT licence), as a submitted score.
#   fairgate ingest inspections.csv.gz
#   fairgate submit --score score --year 2015
# These are not random audits or benefit cases, and there is no protected attribute. They stand in for an outside model.
name: chicago-inspections
about:
  purpose: Pick the food businesses to inspect first.
data:
  id: inspection
  person: business
  period: date
  year_starts: 9 # "2015" is then September and October 2014, which the city's model was not trained on.
  outcome: criticalFound
  keep: [score]
# For a trained candidate. A submitted score needs none.
features:
  numeric: [pastFail, pastCritical, pastSerious, timeSinceLast, ageAtInspection, tobacco_retail_over_counter,
            consumption_on_premises_incidental_activity, heat_burglary, heat_garbage, heat_sanitation, temperatureMax]
  categorical: [Inspector_Assigned]
classes:
  clean:    {values: [0]}
  critical: {values: [1], effect: adverse, capacity: 0.1}
groups:
  facility: {column: Facility_Type, reference: Restaurant}
