# Dutch student-grant checks of 2014: Statistics Netherlands, published by Algorithm Audit.
# duo.py lays the published table out with a row for each origin and way through the stages.
name: DUO student-grant checks, 2014
about:
  purpose: Choose students for a home visit, to check that they live away from their parents.
  owner: Dienst Uitvoering Onderwijs (DUO)
audit:
  stages: [rated_high, chosen_by_staff]
  count: students
groups:
  origin:
    column: origin
    reference: Dutch
    values: {Dutch: [dutch], European: [european], non-European: [non_european]}
