# Build from the repository's root: docker build -f deploy/Dockerfile .
ARG BASE=python:3.14.8-slim-trixie
FROM $BASE AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY service service
RUN python -m venv /opt/optimist && /opt/optimist/bin/pip install --no-cache-dir -q -c constraints.txt .

FROM $BASE
COPY --from=build /opt/optimist /opt/optimist
ENV PATH=/opt/optimist/bin:$PATH
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/servingz')"]
# It needs OPTIMIST_REDIS_URL and OPTIMIST_ADMIN_KEY.
ENTRYPOINT ["optimist"]
CMD ["serve", "--host", "0.0.0.0"]
