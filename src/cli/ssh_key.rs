//! `muster ssh-key`.

use base64::prelude::{BASE64_STANDARD, Engine};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey, getrandom};

use super::{CommandResult, Exit, invocation, output, progress};
use crate::base::diagnostic::Failure;
use crate::config::Emit;
use crate::job::{Job, SshSecret};
use crate::pipeline::flags::Input;
use crate::pipeline::{Request, Scope};
use crate::report::manifests::{Format, Stream};
use crate::yaml::Node;

#[derive(clap::Args)]
#[command(after_help = "The output holds a private key. Seal it or apply it, and never commit it as it is:\n  \
    muster ssh-key train | kubeseal --format yaml > jobs/train-ssh.yaml\n  \
    muster ssh-key train | kubectl create --filename -")]
pub struct SshKeyArgs {
    /// The job, as [KIND/][NAMESPACE/]NAME
    job: String,
    /// Print the Secret for the Pods of `render --verbatim`
    #[arg(long)]
    verbatim: bool,
    /// The form of the manifest
    #[arg(long, default_value = "yaml")]
    format: Format,
    #[command(flatten)]
    input: Input,
}

pub fn run(args: SshKeyArgs) -> CommandResult {
    let invocation = invocation::start(args.input)?;
    let scope = match (&invocation.input.target, invocation.input.flags.config.env.as_deref()) {
        (Some(_), _) => Scope::Everything,
        (None, env) => Scope::Env(invocation.env(invocation.settings(env)?, None)?.into()),
    };
    let analysis = progress::run(&Request::new(&invocation, scope))?;
    let jobs: Vec<_> = analysis.targets.iter().flat_map(|target| &target.jobs).collect();
    // Faults matter here only when they may be why the job was not found.
    let job = crate::job::find(&jobs, &args.job).inspect_err(|_| {
        if analysis.has_errors() {
            output::diagnostics(&analysis);
        }
    })?;
    let secret = manifest(job, &expected_secret(job, args.verbatim)?, &KeyPair::fresh()?, args.verbatim);
    let mut stream = Stream::new(args.format);
    output::data(&(stream.part(args.format.encode(&[secret])) + &stream.end()))?;
    Ok(Exit::Clean)
}

fn expected_secret(job: &Job, verbatim: bool) -> Result<SshSecret, Failure> {
    let Some(secret) = job.facts().ssh_secret.as_ref() else {
        let help = "only an MPIJob v2beta1, a TrainJob with an MPI runtime, or a Volcano Job with the `ssh` or `mpi` plugin, needs one";
        return Err(Failure::new(format!("{job} has no Pod that mounts an ssh key"), help));
    };
    if job.emit == Some(Emit::Jobs) && !verbatim {
        let help = "a key is needed only when `emit` is `pods`";
        return Err(Failure::new(format!("{job} is delivered to its operator, which makes the key itself"), help));
    }
    Ok(secret.clone())
}

fn manifest(job: &Job, secret: &SshSecret, pair: &KeyPair, verbatim: bool) -> Node {
    let private = secret.private_keys.iter().map(|&key| (key, pair.private.as_str()));
    let public = secret.public_keys.iter().map(|&key| (key, pair.public.as_str()));
    let data = match &secret.verbatim_data {
        Some(make) if verbatim => make(job),
        _ => Node::NULL,
    };
    let other = data.entries().iter().map(|(key, text)| (&**key, text.str()));
    let data = private.chain(public).chain(other).map(|(key, text)| (key, BASE64_STANDARD.encode(text)));
    let mut manifest = job.object("v1", "Secret", &secret.name);
    manifest["metadata"].set("labels", secret.labels.non_empty());
    manifest.set("type", secret.secret_type);
    manifest.set("data", Node::from_entries(data));
    manifest
}

/// The texts of the two files, as OpenSSH writes them.
struct KeyPair {
    private: String,
    public: String,
}

impl KeyPair {
    fn fresh() -> Result<Self, Failure> {
        Self::generate().map_err(|cause| {
            Failure::new(format!("cannot make a key: {cause}"), "check that the system can supply random numbers")
        })
    }

    fn generate() -> Result<Self, Box<dyn std::error::Error>> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|error| error.to_string())?;
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&seed));
        Ok(Self { private: key.to_openssh(LineEnding::LF)?.to_string(), public: key.public_key().to_openssh()? + "\n" })
    }
}
