# For data_english.xlsx: Swedish Social Insurance Inspectorate, released by Lighthouse Reports.
name: Sweden 2017, by income
audit:
  sheet: Income 1 Decimal
  outcome: Result
  sample: Selection Method
  random: [Random]
  population: 977730
  ignore: []   # [No Control Investigation] leaves out the 86 cases that were never checked
classes:
  correct: {values: [No Errors Found]}
  error: {values: [Errors Found, Control Investigation, No Control Investigation], effect: adverse}
groups:
  income: {column: Income, bands: [290000], reference: "290000+"}
