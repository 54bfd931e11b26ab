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
  # From USDA's table "SNAP Quality Control - Error Tolerance Threshold". Each figure holds until the next.
  # It was $50 for six months of fiscal 2009, which is taken as $25 throughout.
  # CHECK: 2025 and 2026 come from a practitioner's table. For a later year, add it and raise tolerance_until.
  tolerance: {2000: 25, 2012: 50, 2014: 37, 2015: 38, 2018: 37, 2021: 39, 2022: 48, 2023: 54, 2024: 56,
    2025: 57, 2026: 58}
  tolerance_until: 2026
# The review corrects FS*, CERTHHSZ and most RAW* fields, so do not list those as features. The `snap`
# builder undoes the corrections that a case's findings cite. Cases without findings are used as they stand.
features:
  numeric: [CERTMTH, LASTCERT]
  categorical: [STATE, ACTNTYPE, EXPEDSER, CAT_ELIG]
  built:
    by: snap
    numeric: [household_size, benefit_share, earnings_per_member, other_income_per_member,
      expenses_per_member, shelter_per_member]
    columns: [FSUSIZE, BENMAX, MINIMUM_BEN, SHELCAP, FSSTDDED, FSNELDER, FSNDIS, FSEARN, FSUNEARN, RENT, UTIL,
      FSMEDDED, FSDEPDED, FSCSDED, HOMELESS_DED, MN_FIP, SSI_CAP, ALLADJ, FSDIS, FSCSEXP,
      RAWBEN, ELEMENT1, NATURE1, ELEMENT2, NATURE2, ELEMENT3, NATURE3]
  # Fiscal 2003 lacks FSNDIS and FSCSDED. FSDIS and FSCSEXP then stand in for them.
  optional: [MINIMUM_BEN, HOMELESS_DED, MN_FIP, SSI_CAP, ALLADJ, FSNDIS, FSDIS, FSCSDED, FSCSEXP,
    RAWBEN, ELEMENT1, NATURE1, ELEMENT2, NATURE2, ELEMENT3, NATURE3]
labels:
  CERTMTH: {label: certification period, unit: months}
  LASTCERT: {label: time since certification, unit: months}
  benefit_share: {label: benefit as a share of the maximum}
  earnings_per_member: {label: "earnings for each member (rounded, where used)", unit: $}
  other_income_per_member: {label: "other income for each member (rounded, where used)", unit: $}
  expenses_per_member: {label: "deducted expenses for each member (rounded, where used)", unit: $}
  shelter_per_member: {label: "shelter deduction for each member (rounded, where used)", unit: $}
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
