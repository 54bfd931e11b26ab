# Police stops, 2015 to 2021: City of Seattle. Not benefit audits: two outcomes stand in for errors.
name: seattle
data:
  id: Terry Stop ID
  period: Reported Date
  outcome: Stop Resolution
  missing: ["-"]
# The other columns are recorded after the stop begins, and Arrest Flag gives the outcome away.
features:
  categorical: [Initial Call Type, Call Type, Precinct, Sector, Beat]
classes:
  report:        {values: [Offense Report, Referred for Prosecution, Citation / Infraction]}
  arrest:        {values: [Arrest], effect: adverse, capacity: 0.1}
  field_contact: {values: [Field Contact], effect: neutral, capacity: 0.3}
groups:
  race: {column: Subject Perceived Race, reference: White}
  gender: {column: Subject Perceived Gender, reference: Male}
