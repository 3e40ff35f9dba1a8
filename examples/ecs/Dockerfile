# Copy backlog-scaler here first, from the Linux archive that `make dist` builds.
FROM python:3.13-slim
RUN pip install --no-cache-dir boto3
COPY backlog-scaler /usr/local/bin/
COPY order_worker.py /app/
