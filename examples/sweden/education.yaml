# For data_english.xlsx: Swedish Social Insurance Inspectorate, released by Lighthouse Reports.
name: Sweden 2017, by education
audit:
  sheet: Education 1 Decimal
  outcome: Result
  sample: Selection Method
  random: [Random]
  population: 977730
  ignore: []   # [No Control Investigation] leaves out the 86 cases that were never checked
classes:
  correct: {values: [No Errors Found]}
  error: {values: [Errors Found, Control Investigation, No Control Investigation], effect: adverse}
groups:
  # Lighthouse Reports counted the three blanks as high.
  education: {column: Education, reference: high, values: {low: [1, 2, 3], high: [4, 5, 6, 9, ""]}}
