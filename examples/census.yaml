# Census-Income (KDD): US Census Bureau and UCI. Not benefit audits: high income stands in for an error.
name: census
data:
  period: year
  outcome: income_gt_50k
  weight: instance_weight
  missing: ["?"]
features:
  numeric: [age, wage_per_hour, capital_gains, capital_losses, dividends_from_stocks,
    num_persons_worked_for_employer, weeks_worked_in_year]
  categorical: [class_of_worker, detailed_industry_recode, detailed_occupation_recode, education,
    enroll_in_edu_inst_last_wk, marital_stat, major_industry_code, major_occupation_code,
    member_of_a_labor_union, reason_for_unemployment, tax_filer_stat, detailed_household_and_family_stat,
    detailed_household_summary_in_household, family_members_under_18, country_of_birth_father,
    country_of_birth_mother, country_of_birth_self, citizenship, own_business_or_self_employed,
    fill_inc_questionnaire_for_veterans_admin, veterans_benefits, migration_code_change_in_msa,
    migration_code_change_in_reg, migration_code_move_within_reg, migration_prev_res_in_sunbelt]
  # These are blank throughout 1995.
  optional: [migration_code_change_in_msa, migration_code_change_in_reg, migration_code_move_within_reg,
    migration_prev_res_in_sunbelt]
classes:
  low_income:  {values: ["- 50000."]}
  high_income: {values: ["50000+."], effect: adverse, capacity: 0.05}
groups:
  sex:  {column: sex, reference: Female}
  race: {column: race, reference: White}
