import { expect } from 'chai';
import { readGitOpsOwners, judgeDeployer } from './deployers.ts';

describe('whether a GitOps tool would undo a change', () => {
  const argo = { annotations: { 'argocd.argoproj.io/tracking-id': 'team_app:pkg.crossplane.io/Provider:/aws' } };
  const instance = { labels: { 'app.kubernetes.io/instance': 'app' } };
  const flux = { labels: { 'kustomize.toolkit.fluxcd.io/name': 'app' } };
  const helm = { labels: { 'helm.toolkit.fluxcd.io/name': 'app' } };
  const optedOut = { ...flux, annotations: { 'kustomize.toolkit.fluxcd.io/reconcile': 'disabled' } };
  const automated = (settings) => ({ syncPolicy: { automated: settings } });
  const cases = [
    ['nothing that claims it', {}, undefined, []],
    ['an Application that heals', argo, automated({ selfHeal: true }), [true]],
    ['an Application that only syncs commits', argo, automated({ prune: true }), [false]],
    ['an Application whose automation is off', argo, automated({ selfHeal: true, enabled: false }), [false]],
    ['an Application in another cluster', argo, undefined, [true]],
    ['the instance label of an Application', instance, automated({ selfHeal: true }), [true]],
    ['the instance label of something else', instance, undefined, []],
    ['a Kustomization', flux, {}, [true]],
    ['a suspended Kustomization', flux, { suspend: true }, [false]],
    ['a Kustomization that is told to leave it', optedOut, {}, []],
    ['a HelmRelease', helm, {}, [false]],
    ['a HelmRelease that corrects drift', helm, { driftDetection: { mode: 'enabled' } }, [true]],
  ];
  for (const [name, metadata, spec, heals] of cases) {
    it(`is ${heals[0] ? 'so' : 'not so'} with ${name}`, () => {
      const deployers = readGitOpsOwners({ metadata }).flatMap((claim) => judgeDeployer(claim, spec && { spec }) ?? []);
      expect(deployers.map((deployer) => deployer.heals)).to.deep.equal(heals);
    });
  }

  it("reads an Application's namespace from the tracking id", () => {
    expect(readGitOpsOwners({ metadata: argo })[0]).to.include({ name: 'app', namespace: 'team' });
  });
});
