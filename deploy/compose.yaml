# See docs/deploying.md. Secrets come from deploy/.env, which secrets.sh writes; none has a default.
name: fairgate

x-image: &image
  image: fairgate:local
  pull_policy: never
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-fairgate: &fairgate
  <<: *image
  environment:
    FAIRGATE_DATABASE_URL: postgresql+psycopg://fairgate:${RECORDS_PASSWORD:?}@postgres/fairgate
    FAIRGATE_FILES_URL: s3://fairgate/files
    FAIRGATE_INBOX: s3://fairgate/inbox
    FAIRGATE_MLFLOW_URL: http://mlflow:5000
    FAIRGATE_SOURCE_URL: ${SOURCE_URL:-}
    FAIRGATE_LOGIN_DOMAIN: ${LOGIN_DOMAIN:-}
    FAIRGATE_METRICS_TOKEN: ${METRICS_TOKEN:?}
    FAIRGATE_ALERT_URLS: ${ALERT_URLS:-}
    FAIRGATE_SITE_URL: ${SITE_URL:-http://127.0.0.1:8080}
    FAIRGATE_OIDC_ISSUER: ${OIDC_ISSUER:-}
    FAIRGATE_OIDC_CLIENT_ID: ${OIDC_CLIENT_ID:-}
    FAIRGATE_OIDC_CLIENT_SECRET: ${OIDC_CLIENT_SECRET:-}
    FAIRGATE_OIDC_SCOPES: ${OIDC_SCOPES:-}
    FAIRGATE_OIDC_NAME_CLAIM: ${OIDC_NAME_CLAIM:-}
    FAIRGATE_OIDC_ROLES_CLAIM: ${OIDC_ROLES_CLAIM:-}
    FAIRGATE_OIDC_REVIEWER_ROLE: ${OIDC_REVIEWER_ROLE:-}
    FAIRGATE_OIDC_VIEWER_ROLE: ${OIDC_VIEWER_ROLE:-}
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?}
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?}
    AWS_DEFAULT_REGION: us-east-1
    MLFLOW_TRACKING_USERNAME: admin
    MLFLOW_TRACKING_PASSWORD: ${MLFLOW_PASSWORD:?}
    PREFECT_API_URL: http://prefect:4200/api
    # Links to runs are opened in a browser, where the name `prefect` means nothing.
    PREFECT_UI_URL: ${PREFECT_UI_URL:-http://127.0.0.1:4200}
    PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?}
    PREFECT_WORKER_WEBSERVER_HOST: 127.0.0.1
  volumes:
    - ${WORKSPACE:?the folder with fairgate.yaml and an empty store folder}:/workspace:ro
    - store:/workspace/store

x-checks: &checks
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 120s

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      RECORDS_PASSWORD: ${RECORDS_PASSWORD:?}
      PREFECT_DB_PASSWORD: ${PREFECT_DB_PASSWORD:?}
      MLFLOW_DB_PASSWORD: ${MLFLOW_DB_PASSWORD:?}
    volumes:
      - postgres:/var/lib/postgresql
      - ./databases.sh:/docker-entrypoint-initdb.d/databases.sh:ro
    healthcheck:
      <<: *checks
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]

  # Only its S3 API checks credentials, and a gRPC port that checks none opens wherever that API listens.
  # So it has no network at all, and `s3` passes requests to the API's Unix socket.
  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    network_mode: none
    # Deleted bytes stay in a volume until that share of it is garbage, so a purge needs a share near zero.
    command: [server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3, -s3.localSocket=/var/tmp/s3.sock,
      -s3.port.iceberg=0, -master.telemetry=false, -master.volumeSizeLimitMB=1024, -volume.max=0,
      -master.garbageThreshold=0.000000001]
    environment:
      AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?}
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?}
    volumes: ["s3:/data", "s3-socket:/var/tmp"]

  s3:
    image: alpine/socat:1.8.0.3
    restart: unless-stopped
    command: ["TCP-LISTEN:8333,fork,reuseaddr,nodelay,backlog=128", "UNIX-CONNECT:/var/tmp/s3.sock"]
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3-socket:/var/tmp"]
    depends_on: [seaweedfs]
    healthcheck:
      <<: *checks
      test: [CMD, wget, --quiet, --output-document=/dev/null, "http://127.0.0.1:8333/healthz"]

  prefect:
    <<: *image
    # The one service that builds the image. Builds of one tag at the same time collide.
    build: {context: .., dockerfile: deploy/Dockerfile}
    # Prefect's lock names a process, and in a restarted container the server can have that number again.
    entrypoint: [sh, -c, 'rm -f /data/concurrency_leases/expirations.lock; exec "$$@"', sh]
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${PREFECT_DB_PASSWORD:?}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?}
      PREFECT_UI_API_URL: /api
      PREFECT_UI_STATIC_DIRECTORY: /tmp/ui
      # A deployment's slot is in the database, and is never freed if its lease was in memory.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_HOME: /data
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/data"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]

  mlflow:
    <<: *image
    working_dir: /data
    # A new image can bring a newer MLflow, which refuses its database until that is upgraded.
    entrypoint: [sh, -c, 'mlflow db upgrade "$$MLFLOW_BACKEND_STORE_URI" && exec "$$@"', sh]
    command: [mlflow, server, --app-name, basic-auth, --artifacts-destination, /data/artifacts, --workers, "1",
      --allowed-hosts, "mlflow:5000,127.0.0.1:*,localhost:*", --host, 0.0.0.0, --port, "5000"]
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://mlflow:${MLFLOW_DB_PASSWORD:?}@postgres/mlflow
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_PASSWORD:?}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["mlflow:/data"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:5000/health').raise_for_status()"]

  setup:
    <<: *fairgate
    restart: "no"
    command: [sh, -c, "fairgate migrate && fairgate deploy"]
    depends_on:
      s3: {condition: service_healthy}
      prefect: {condition: service_healthy}
      mlflow: {condition: service_healthy}

  worker:
    <<: *fairgate
    command: [prefect, worker, start, --pool, fairgate, --type, process, --install-policy, never, --with-healthcheck]
    depends_on:
      setup: {condition: service_completed_successfully}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8080/health').raise_for_status()"]

  site:
    <<: *fairgate
    command: [fairgate, serve, --host, 0.0.0.0]
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      setup: {condition: service_completed_successfully}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8080/healthz').raise_for_status()"]

volumes:
  postgres:
  s3:
  s3-socket:
  prefect:
  mlflow:
  store:
