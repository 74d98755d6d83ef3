# One image for the controller and for the executor.
FROM python:3.15-slim-trixie

# For git artifacts.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --user-group --no-create-home --shell /usr/sbin/nologin framework-ctl

COPY requirements/run.txt /source/run.txt
RUN pip install --no-cache-dir --requirement /source/run.txt

COPY . /source
RUN pip install --no-cache-dir --no-deps /source \
    && rm -rf /source \
    && python -m framework_ctl.executor.runtime /opt/framework-ctl/executor

USER 65532:65532
ENTRYPOINT ["framework-ctl"]
CMD ["controller"]
