"""Does what Python's BullMQ does differently from Node's, and prints the deliveries that it gets."""

import asyncio
import json
import os

from bullmq import Queue, Worker


async def refund(job, token):
    if job.data["args"]["order"] == 1:
        raise ValueError("Keine Rückgabe")
    return {"to": "日本 💴", "path": "C:\\u00e9", "id": 2**63}


async def main():
    options = {"connection": os.environ["BROOD_REDIS_URL"]}
    brood = Queue("brood-spawn", options)
    ended = asyncio.Queue()

    async def on_delivery(job, token):
        if job.name == "approval":
            await brood.add("decide", {"approvalId": job.data["id"], "decision": "allow", "message": None})
        else:
            ended.put_nowait(job.data)

    workers = [Worker("refunds", refund, options), Worker("results", on_delivery, options)]
    spawn = {"task": "Refund both", "label": None, "runTimeoutSeconds": 60.0, "deliverTo": {"queue": "results"}}
    await brood.add("spawn", spawn, {"jobId": 4711})
    print(json.dumps(await ended.get()))
    for client in [*workers, brood]:
        await client.close()


asyncio.run(main())
