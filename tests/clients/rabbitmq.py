"""Leaves two messages ready and holds a third, in two vhosts. Usage: rabbitmq.py AMQP_PORT MANAGEMENT_PORT"""

import json
import sys
import time
import urllib.request

import amqp


def put(path, body):
    headers = {"Authorization": "Basic Z3Vlc3Q6Z3Vlc3Q=", "Content-Type": "application/json"}
    url = f"http://127.0.0.1:{sys.argv[2]}/api/{path}"
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers, method="PUT"))


put("vhosts/shop%2Feu", {})
put("users/watcher", {"password": "p@ss", "tags": "monitoring"})
put("permissions/shop%2Feu/watcher", dict.fromkeys(["configure", "write", "read"], "^$"))

connections = []
for vhost, queue in [("/", "jobs"), ("shop/eu", "a b#c")]:
    address = f"127.0.0.1:{sys.argv[1]}"
    connections.append(amqp.Connection(address, virtual_host=vhost, confirm_publish=True, connect_timeout=120))
    connections[-1].connect()
    channel = connections[-1].channel()
    channel.queue_declare(queue, durable=True, auto_delete=False)
    for _ in range(3):
        channel.basic_publish(amqp.Message("job", delivery_mode=2), routing_key=queue)
    channel.basic_get(queue)
time.sleep(600)
