# Deployments for a work pool: prefect deploy --all
# docs/scheduling.md has the steps. `pca-tasks serve` needs neither a pool nor this file.
name: pca-tasks

# Workers start in this folder, so the paths below are relative to it. For workers on other
# machines, replace this step with prefect.deployments.steps.git_clone.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ here.stdout }}"
build:
  - prefect.deployments.steps.run_shell_script:
      id: here
      script: pwd
      stream_output: false

deployments:
  - name: daily
    entrypoint: pca_tasks.flows.fit_pca
    parameters: { config: configs/daily.yaml }
    # Only `pca-tasks serve` reads a config's own schedule.cron.
    schedules: [{ cron: "30 2 * * *", timezone: Europe/Paris }]
    concurrency_limit: 1
    work_pool: { name: pca }

  - name: wine
    entrypoint: pca_tasks.flows.fit_pca
    parameters: { config: configs/wine.yaml }
    concurrency_limit: 1
    work_pool: { name: pca }

  - name: score
    entrypoint: pca_tasks.flows.score_pca
    parameters: { config: configs/score.yaml }
    concurrency_limit: 1
    work_pool: { name: pca }
