# From the root of the checkout: docker build -f deploy/Dockerfile -t shiftwatch:0.2.0 .
FROM python:3.13-slim-trixie AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY shiftwatch shiftwatch
COPY sql sql
COPY jobs jobs
# As constraints, the lock file pins what the package needs without installing its development tools.
RUN python -m venv /opt/shiftwatch \
 && /opt/shiftwatch/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.13-slim-trixie
# LightGBM needs libgomp.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends libgomp1 \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --home-dir /var/lib/shiftwatch shiftwatch \
 && install --directory --owner shiftwatch --group shiftwatch /var/lib/shiftwatch
COPY --from=build /opt/shiftwatch /opt/shiftwatch
ENV PATH=/opt/shiftwatch/bin:$PATH
USER 10001:10001
WORKDIR /var/lib/shiftwatch
EXPOSE 8750
HEALTHCHECK --interval=60s --timeout=10s --start-period=60s \
  CMD ["python", "-c", "from http.client import HTTPConnection as C; c = C('127.0.0.1', 8750); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["shiftwatch"]
# Refuses to start without SHIFTWATCH_TOKEN.
CMD ["serve", "/etc/shiftwatch/jobs", "--host", "0.0.0.0"]
