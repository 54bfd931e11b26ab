# `fairgate deploy` registers these, or those of a copy of this file in the workspace. It sets FAIRGATE_WORKSPACE
# (the absolute path on the workers) and FAIRGATE_PROGRAMME (the config's `name`) for `prefect deploy --all`.
name: fairgate

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $FAIRGATE_WORKSPACE }}"

definitions:
  shared: &shared
    name: "{{ $FAIRGATE_PROGRAMME }}"
    parameters:
      workspace: "{{ $FAIRGATE_WORKSPACE }}"
    work_pool:
      name: fairgate
    # Each run finds all the work that waits, so runs that were missed are dropped and not queued.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW

deployments:
  - <<: *shared
    entrypoint: fairgate.flows.scheduled.ingest
    description: Validate and store new files in the inbox's `audits` folder.
    schedules:
      - interval: 300

  - <<: *shared
    entrypoint: fairgate.flows.scheduled.retrain
    description: Retrain when a year closes, or on drift when there are new audits to learn from.
    triggers:
      - type: event
        expect: [fairgate.year.closed, fairgate.audits.changed]
        match:
          prefect.resource.id: "fairgate.{{ $FAIRGATE_PROGRAMME }}"

  - <<: *shared
    entrypoint: fairgate.flows.scheduled.score
    description: Score new files in the inbox's `cases` folder into `scored`.
    schedules:
      - interval: 600

  - <<: *shared
    entrypoint: fairgate.flows.scheduled.monitor
    description: Compare new files in the inbox's `cases` folder with the champion's reference.
    schedules:
      - interval: 3600

  - <<: *shared
    entrypoint: fairgate.flows.scheduled.findings
    description: Take in new files of investigators' results from the inbox's `findings` folder.
    schedules:
      - interval: 3600
