# The US SNAP Quality Control public files (USDA Food and Nutrition Service, and Mathematica).
name: snap-qc
about:
  purpose: Pick SNAP cases for a second look by a person.
data:
  id: HHLDNO                  # unique within a fiscal year of the national file
  period: YRMONTH
  year_starts: 10
  outcome: STATUS
  weight: FYWGT
  missing: [".", A, B, C, D, E]   # SAS exports use letters for kinds of blank
  selection: {column: CASE, random: [1]}   # only these cases count in the official rate
  amount: AMTERR
  # Before fiscal 2012 only errors over $25 were recorded, so STATUS alone differs in meaning between years.
  # From 2018 on these come from a practitioner's table. CHECK them, and add 2012 to 2016 if you use those years.
  tolerance: {2007: 25, 2017: 38, 2018: 37, 2020: 38, 2021: 39, 2022: 48, 2023: 54, 2024: 56, 2025: 57, 2026: 58}
# Only these five are probably known before the review, and they predict little. The review writes STATUS,
# AMTERR, BENFIX and the finding slots, and is reported to correct FS*, CERTHHSZ and most RAW* fields.
features:
  numeric: [CERTMTH, LASTCERT]
  categorical: [STATE, ACTNTYPE, EXPEDSER]
classes:
  correct:      {values: [1]}
  overpayment:  {values: [2], effect: adverse, capacity: 0.08}
  underpayment: {values: [3], effect: helpful, capacity: 0.04}
# Of the head of household. Fiscal 2024 is reported to change the sex and citizenship codes:
# CHECK its codebook, and give the new codes under `values_from: {2024: ...}`.
groups:
  sex:
    column: SEX1
    reference: men
    values: {men: [1], women: [2]}
  race:
    column: RACETH1
    reference: White
    values:
      White: [7, 30]
      Black: [5, 31]
      Hispanic: [13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 32]
      American Indian or Alaska Native: [3, 34]
      Asian or Pacific Islander: [4, 6, 33]
      Several: [8, 9, 10, 11, 12]
      unknown: [1, 2, 99]
  age: {column: AGE1, bands: [25, 60], reference: "25-59"}
  citizenship:
    column: CTZN1
    reference: US-born
    values: {US-born: [1], naturalised: [2], non-citizen: [3, 4, 5, 6, 7, 8, 9], unknown: [10]}
