// A private PKI, and a SOCKS5 proxy that takes every connection to loopback.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';

/** Writes `NAME.crt` and `NAME.key` to `dir`. One without `names` is a CA, and one without `issuer` is self-signed. */
export function issue(dir: string, name: string, issuer?: string, names?: string) {
  const args = [
    `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=${name}`,
    `-keyout ${name}.key -out ${name}.crt`,
    ...(issuer ? [`-CA ${issuer}.crt -CAkey ${issuer}.key`] : []),
    ...(names ? [`-addext subjectAltName=${names} -addext basicConstraints=CA:FALSE`] : []),
  ];
  execFileSync('openssl', args.join(' ').split(' '), { cwd: dir, stdio: 'pipe' });
  return { cert: readFileSync(join(dir, `${name}.crt`), 'utf8'), key: readFileSync(join(dir, `${name}.key`), 'utf8') };
}

/** Wants the login `me:p@ss`. `asked` lists the host names that it was given. */
export async function startSocksProxy() {
  const asked: string[] = [];
  const server = createServer((client) => {
    const exchange = async (...reply: number[]): Promise<Buffer> => {
      client.write(Buffer.from(reply));
      return (await once(client, 'data'))[0];
    };
    const serve = async () => {
      await exchange();
      if ((await exchange(5, 2)).toString() !== '\x01\x02me\x04p@ss') return void client.end(Buffer.from([1, 1]));
      const request = await exchange(1, 0);
      asked.push(request.toString('latin1', 5, request.length - 2));
      const upstream = connect(request.readUInt16BE(request.length - 2), '127.0.0.1');
      client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
      client.pipe(upstream.on('error', () => client.destroy())).pipe(client);
      client.on('close', () => upstream.destroy());
    };
    client.on('error', () => {});
    serve().catch(() => client.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { host: `127.0.0.1:${(server.address() as AddressInfo).port}`, asked, stop: () => server.close() };
}
