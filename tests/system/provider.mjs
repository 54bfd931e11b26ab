// An OpenID provider on loopback, where anyone in PEOPLE signs in by name. Roles are read afresh each time.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { pathToFileURL } from "node:url";

const { LIBRARY, PORT, SITE, SECRET, PEOPLE } = process.env;
const { default: Provider } = await import(pathToFileURL(LIBRARY));

const provider = new Provider(`http://127.0.0.1:${PORT}`, {
  clients: [{ client_id: "fairgate", client_secret: SECRET, redirect_uris: [`${SITE}/login/callback`] }],
  claims: { openid: ["sub"], profile: ["preferred_username", "roles"] },
  cookies: { keys: [SECRET] },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, ...JSON.parse(readFileSync(PEOPLE))[sub] }),
  }),
});
const protocol = provider.callback();

async function interact(request, response) {
  const query = new URL(request.url, provider.issuer).searchParams;
  if (query.has("cancel")) {
    return provider.interactionFinished(request, response, { error: "access_denied" });
  }
  if (!query.has("who")) {
    response.setHeader("Content-Type", "text/html");
    return response.end(
      '<form><label>Who <input name="who"></label><button>Go on</button><button name="cancel">Cancel</button></form>',
    );
  }
  const accountId = query.get("who");
  const grant = new provider.Grant({ accountId, clientId: "fairgate" });
  grant.addOIDCScope("openid profile");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

createServer((request, response) =>
  (request.url.startsWith("/interaction/") ? interact : protocol)(request, response),
).listen(PORT, "127.0.0.1");
