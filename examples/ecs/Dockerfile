# First build the image backlog-scaler, from the Dockerfile in the Linux archive.
FROM python:3.13-slim
RUN pip install --no-cache-dir boto3
COPY --from=backlog-scaler /backlog-scaler /usr/local/bin/
COPY order_worker.py /app/
