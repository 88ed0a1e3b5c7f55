# JOBS=/path/to/jobs DATA=/path/to/warehouse SHIFTWATCH_TOKEN=... docker compose -f deploy/compose.yaml up -d
# In each job, set output = "/var/lib/shiftwatch" and read the warehouse from /data.
name: shiftwatch

services:
  shiftwatch:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: shiftwatch:0.2.0
    init: true
    restart: unless-stopped
    stop_grace_period: 1m
    environment:
      SHIFTWATCH_TOKEN: ${SHIFTWATCH_TOKEN:?Set SHIFTWATCH_TOKEN to a long random token}
      SHIFTWATCH_PUBLIC_URL: ${SHIFTWATCH_PUBLIC_URL:-http://127.0.0.1:8750} # for the links in alerts
      ALERT_URL: ${ALERT_URL:-} # and any other variable that the jobs read
    ports:
      - 127.0.0.1:8750:8750
    volumes:
      - ${JOBS:?Set JOBS to the folder of job files}:/etc/shiftwatch/jobs:ro
      - ${DATA:?Set DATA to the folder that holds the warehouse}:/data:ro
      - audits:/var/lib/shiftwatch
      - /tmp # on disk, since a large batch is spooled here
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  audits:
