import { outboundDispatcher } from '@brood/service/outbound';
import type { Config } from '@brood/shared';
import { Webhook } from 'standardwebhooks';
import { request } from 'undici';

const TIMEOUT_MS = 15_000;

/** Posts deliveries, signed as Standard Webhooks. Any answer but 2xx is a failure, and redirects are not followed. */
export class WebhookSender {
  readonly #dispatcher = outboundDispatcher();

  async send({ url, secret }: Config['webhooks'][string], id: string, payload: object): Promise<void> {
    const body = JSON.stringify(payload);
    const sentAt = new Date();
    const headers = {
      'content-type': 'application/json',
      'webhook-id': id,
      'webhook-timestamp': String(Math.floor(sentAt.getTime() / 1000)),
      'webhook-signature': new Webhook(secret).sign(id, sentAt, body),
    };
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const response = await request(url, { method: 'POST', headers, body, signal, dispatcher: this.#dispatcher }).catch(
      // The requester reads this, and is not to learn the operator's addresses from it.
      ({ name, code }) => {
        throw new Error(`the webhook did not answer (${typeof code === 'string' ? code : name})`);
      },
    );
    await response.body.dump();
    if (response.statusCode >= 300) throw new Error(`the webhook answered ${response.statusCode}`);
  }

  close(): Promise<void> {
    return this.#dispatcher.destroy();
  }
}
