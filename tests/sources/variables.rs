//! Variables with values, and placeholders without.

use super::{JOB, places};
use crate::support::{Repo, Run, muster_command, replaced};

fn worker(repo: &Repo, arguments: &str) -> serde_json::Value {
    repo.objects(&format!("--emit jobs {arguments}"))[0]["spec"]["tfReplicaSpecs"]["Worker"].clone()
}

#[test]
fn only_names_that_have_a_value_are_filled_in() {
    let script = "echo $RANK ${LR:-0.1} $TAG ${TAG}x $TAGS $${TAG} ${EMPTY:=fallback}";
    let job = replaced(JOB, "replicas: 3", "replicas: ${WORKERS:-2}")
        + &format!("              command: [sh, -c, '{script}']\n");
    let repo = Repo::with_job(&job);
    let filled = worker(&repo, "--var TAG=v1 --var EMPTY=");
    assert_eq!(filled["replicas"], 2);
    assert_eq!(
        filled["template"]["spec"]["containers"][0]["command"][2],
        "echo $RANK ${LR:-0.1} v1 v1x $TAGS ${TAG} fallback"
    );
    assert_eq!(worker(&repo, "")["template"]["spec"]["containers"][0]["command"][2], script);
}

#[test]
fn flags_win_over_settings_and_the_environment_is_never_read() {
    let repo = Repo::with_job(&replaced(JOB, "replicas: 3", "replicas: $WORKERS"));
    let run = Run::of(muster_command(repo.root(), "check").env("WORKERS", "2"), "");
    run.exits(1).says("unfilled-placeholder").says("--var NAME=VALUE");
    repo.write("a.env", "WORKERS=4\n").write("b.env", "WORKERS=6\n").write("muster.toml", "var-files = ['a.env']\n");
    assert_eq!(worker(&repo, "")["replicas"], 4);
    repo.write("muster.toml", "var-files = ['a.env']\n[vars]\nWORKERS = 5\n");
    let counts = ["", "--var-file b.env", "--var-file b.env --var WORKERS=7"]
        .map(|flags| worker(&repo, flags)["replicas"].clone());
    assert_eq!(counts, [5, 6, 7]);
}

#[test]
fn a_file_of_variables_is_read_as_a_shell_would_without_running_it() {
    let repo = Repo::with_job(&format!("{JOB}              args: ['${{A}}', '${{B}}', '${{C}}', '${{D}}']\n"));
    repo.write("env", "#!/bin/bash\r\n\r\nexport A=one # The first.\r\nB=\"${A} \\\"two\\\" #\"\r\nexport C='$A'\r\nD=$(date)$HOME\r\n");
    let arguments = &worker(&repo, "--var-file env")["template"]["spec"]["containers"][0]["args"];
    assert_eq!(*arguments, serde_json::json!(["one", "one \"two\" #", "$A", "$(date)$HOME"]));
    let run = repo
        .write("env", "A=1\nTOKEN=\"hunter2\n")
        .muster("check --var-file env")
        .exits(2)
        .says("env:2: this quote is never closed");
    assert!(!run.stderr.contains("hunter2"));
}

#[test]
fn a_finding_keeps_its_line_after_a_value_of_several_lines() {
    let job = replaced(JOB, "  name: train", "  name: train\n  annotations: {note: \"$NOTE\"}").replace("4Gi", "4GB");
    let repo = Repo::with_job(&job);
    assert_eq!(places(repo.write("env", "NOTE='a\n   b\n   c'\n"), "--var-file env"), ["job.yaml:17 invalid-quantity"]);
}

const TEMPLATE: &str = "\
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: ${JOB_NAME}, namespace: <your-namespace>}
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &pod
        spec:
          nodeSelector: {${POOL_KEY}: ${POOL}}
          volumes: [{name: ${VOLUME}, emptyDir: {medium: Memory, sizeLimit: ${SHM}}}]
          containers:
            - name: pytorch
              image: ${REGISTRY}train:{{ tag }}
              imagePullPolicy: $PULL_POLICY
              command: [torchrun, --nnodes=4, --nproc_per_node=${GPUS}, train.py]
              volumeMounts: [{name: ${VOLUME}, mountPath: /dev/shm}]
              env:
                - {name: EPOCHS, value: ${EPOCHS}}
                ${MORE_ENV}
              resources:
                requests: {memory: 64Gi}
                limits: {${ACCELERATOR}: ${GPUS}, memory: ${MEMORY}}
    Worker:
      replicas: $WORKERS
      template: *pod
  runPolicy:
    backoffLimit: NUM_RETRIES
";

#[test]
fn a_placeholder_anywhere_gives_no_follow_on_finding_and_the_rest_is_judged() {
    let repo = Repo::with_job(TEMPLATE);
    assert_eq!(places(&repo, "--placeholders unknown"), [""; 0]);
    repo.muster("check --placeholders unknown -v")
        .says("1 file with unknown values")
        .says("no value for ACCELERATOR, EPOCHS");
    assert_eq!(places(&repo, "--placeholders unknown --var WORKERS=7"), ["job.yaml:16 nnodes-differs-from-pods"]);
    repo.edit("job.yaml", "64Gi", "64GB");
    assert_eq!(places(&repo, "--placeholders unknown"), ["job.yaml:22 invalid-quantity"]);
}

#[test]
fn a_job_of_unknown_size_has_no_verdict_and_is_never_rendered() {
    let repo = Repo::with_job(&replaced(JOB, "replicas: 3", "replicas: ${WORKERS}"));
    repo.write(
        "cluster.yaml",
        "{apiVersion: v1, kind: Node, metadata: {name: a}, status: {allocatable: {memory: 1Ti, pods: 99}}}",
    );
    let plan =
        repo.muster("plan job.yaml --placeholders unknown --snapshot cluster.yaml --format json").exits(0).json();
    assert_eq!(
        (&plan["jobs"][0]["fit"], &plan["jobs"][0]["roles"][0]["replicas"]),
        (&"unknown".into(), &serde_json::Value::Null)
    );
    repo.write("job.yaml", replaced(JOB, "train:1", "train:${TAG}"));
    assert_eq!(
        repo.muster("render job.yaml --placeholders unknown").exits(1).says("`${TAG}` is a placeholder").stdout,
        ""
    );
}

#[test]
fn an_object_can_refuse_substitution_as_it_does_for_flux() {
    let script = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: script\n  annotations:\n    kustomize.toolkit.fluxcd.io/substitute: disabled\ndata: {run: $TAG}\n";
    let objects = Repo::with_job(&format!("{script}---\n{}", replaced(JOB, "train:1", "train:$TAG")))
        .objects("--emit jobs --var TAG=2");
    assert_eq!(objects[0]["data"]["run"], "$TAG");
    assert!(objects[1].to_string().contains("train:2"));
}

#[test]
fn a_mark_that_is_commented_out_keeps_no_variable_unfilled_in_silence() {
    let repo = with_script("t ${LR}");
    let comment = "  # annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}\n";
    repo.edit("job.yaml", "metadata:\n", &format!("metadata:\n{comment}"));
    repo.muster("render --var LR=1").exits(1).says("ambiguous-variable").says("delete that comment");
    assert_eq!(script(&repo, "--var OTHER=1"), "t ${LR}");
    assert_eq!(script(repo.edit("job.yaml", ": disabled", ": 'disabled'"), "--var LR=1"), "t 1");
    repo.edit("job.yaml", "'disabled'", "disabled");
    assert_eq!(script(repo.edit("job.yaml", "# ", ""), "--var LR=1"), "t ${LR}");
}

#[test]
fn a_mark_counts_whatever_comes_before_it_on_its_line() {
    for before in ["note: 'a #1'", "kustomize.toolkit.fluxcd.io/substitute-x: a"] {
        let repo = with_script("t ${LR}");
        let line = format!("  annotations: {{{before}, kustomize.toolkit.fluxcd.io/substitute: disabled}}\n");
        assert_eq!(
            script(repo.edit("job.yaml", "metadata:\n", &format!("metadata:\n{line}")), "--var LR=1"),
            "t ${LR}"
        );
    }
}

#[test]
fn only_the_first_branch_of_another_tools_template_is_judged() {
    let branches = "{{ if .A }}\n{{ if .B }}\n              command: [a]\n{{ else }}\n              command: [b]\n{{ end }}\n\
        {{- else }}\n              command: [c]\n{{- end }}\n              imagePullPolicy: Sometimes\n";
    let repo = Repo::with_job(&format!("{JOB}{branches}"));
    assert_eq!(places(&repo, "--placeholders unknown"), ["job.yaml:26 invalid-container"]);
}

#[test]
fn names_for_sed_and_terraform_are_placeholders_and_a_capital_letter_is_not() {
    let with =
        |metadata: &str| places(&Repo::with_job(&JOB.replace("name: train", metadata)), "--placeholders unknown");
    for metadata in ["name: train-V_ZONE", "name: a\n  namespace: NAMESPACE", "name: ${job-name}", "name: a-ENV"] {
        assert_eq!(with(metadata), [""; 0], "{metadata}");
    }
    assert_eq!(with("name: llama-7B"), ["job.yaml:4 invalid-job-name"]);
}

fn with_script(script: &str) -> Repo {
    Repo::with_job(&format!("{JOB}              command: [sh, -c, '{script}']\n"))
}

fn script(repo: &Repo, arguments: &str) -> serde_json::Value {
    worker(repo, arguments)["template"]["spec"]["containers"][0]["command"][2].clone()
}

#[test]
fn a_variable_that_the_script_sets_is_never_replaced() {
    for own in [
        "TAG=run7; t $TAG",
        "export TAG=a && t ${TAG}",
        "for TAG in a b; do t $TAG; done",
        "read TAG; t $TAG",
        "TAG=x&&t $TAG",
    ] {
        let run = with_script(own).muster("render --var TAG=v1").exits(1).says("ambiguous-variable").says("`$${TAG}`");
        assert_eq!(run.stdout, "");
    }
    let repo = with_script("t $TAG");
    repo.write("job.yaml", repo.read("job.yaml") + "              env: [{name: TAG, value: other}]\n");
    repo.muster("render --var TAG=v1").exits(1).says("ambiguous-variable");
    assert_eq!(script(repo.edit("job.yaml", "other", "'${TAG}'"), "--var TAG=v1"), "t v1");
    for (written, filled) in [
        ("TAG=run7; t $${TAG}", "TAG=run7; t ${TAG}"),
        ("export TAG=${TAG}; t $TAG ${TAG:0:1}", "export TAG=v1; t v1 ${TAG:0:1}"),
        ("make TAG=x $TAG", "make TAG=x v1"),
        ("t ${A:-$${TAG}}", "t ${A:-${TAG}}"),
        ("t ${A:-${B:-${TAG}}}", "t ${A:-${B:-v1}}"),
        ("export TAG=${TAG}&&t $TAG", "export TAG=v1&&t v1"),
        ("echo \"(TAG=$TAG)\"; t $TAG", "echo \"(TAG=v1)\"; t v1"),
        ("t ${OWN:-${TAG}} $${RANK}", "t ${OWN:-v1} $${RANK}"),
    ] {
        assert_eq!(script(&with_script(written), "--var TAG=v1"), filled);
    }
}

#[test]
fn nor_is_one_that_a_script_of_one_word_gets_from_its_container() {
    for layout in ["", "|\n                "] {
        let with = |script: &str| {
            Repo::with_job(&format!(
                "{JOB}              env: [{{name: TAG, value: own}}]\n              command:\n              - sh\n              \
                 - -c\n              - {layout}{script}\n"
            ))
        };
        with("./${TAG}.sh").muster("render --var TAG=v1").exits(1).says("ambiguous-variable");
        with("./${TAG:0:1}.sh").muster("render --var TAG=v1").exits(0).says("./${TAG:0:1}.sh");
    }
}

#[test]
fn an_operator_is_applied_unless_a_shell_may_be_meant_to() {
    let repo = Repo::with_job(&replaced(JOB, "train:1", "train:${SHA:0:7}-${OTHER:-${SHA%%3*}}"));
    let image = &worker(&repo, "--var SHA=0123456789")["template"]["spec"]["containers"][0]["image"];
    assert_eq!(image, "example.com/train:0123456-012");
    with_script("t ${SHA:0:7}").muster("render --var SHA=0123456789").exits(1).says("ambiguous-variable");
}

#[test]
fn an_escape_and_a_quoted_exemption_hold_as_they_do_for_flux() {
    let map = |name: &str, annotations: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, annotations: {{{annotations}}}}}\n\
             data: {{run: 'echo $${{RANK}} ${{TAG}}'}}\n---\n"
        )
    };
    let maps = map("a", "") + &map("b", "kustomize.toolkit.fluxcd.io/substitute: \"disabled\"");
    let objects = Repo::with_job(&(maps + JOB)).objects("--emit jobs --var TAG=2");
    assert_eq!([0, 1].map(|at| &objects[at]["data"]["run"]), ["echo ${RANK} 2", "echo $${RANK} ${TAG}"]);
}

#[test]
fn no_job_is_delivered_with_a_variable_that_nothing_will_fill_in() {
    let in_env = |value: &str| format!("{JOB}              env: [{{name: LR, value: '{value}'}}]\n");
    let in_image = |tag: &str| replaced(JOB, "train:1", &format!("train:{tag}"));
    for job in [in_image("${TAG}"), in_image("$TAG"), in_image("${TAG:0:2}"), in_env("${LR}"), in_env("${LR:=0.1}")] {
        let repo = Repo::with_job(&job);
        assert_eq!(repo.muster("render").exits(1).says("unfilled-placeholder").stdout, "");
        repo.muster("check --emit jobs").exits(1).says("unfilled-placeholder");
    }
    let argument =
        Repo::with_job(&format!("{JOB}              command: [python, a.py, '--x=${{UNSET}}', 'out=${{run.dir}}']\n"));
    argument.muster("render --var OTHER=1").exits(1).says("`${UNSET}` is a placeholder").says("1 error");
    let repo = Repo::with_job(&in_image("${TAG}"));
    repo.write("env", "TAG=${VERSION}-cuda\n").muster("render --var-file env").exits(1).says("unfilled-placeholder");
    repo.write("env", "TAG=\"2\".1\n").muster("render --var-file env").exits(2).says("env:1: text follows");
}

#[test]
fn nor_with_one_that_lacks_braces_or_is_only_a_part_of_a_value() {
    let in_env = |value: &str| format!("{JOB}              env: [{{name: OUT, value: '{value}'}}]\n");
    let in_block = |lines: &str| {
        format!(
            "{JOB}              env:\n              - name: OUT\n                value: |\n                  {lines}\n"
        )
    };
    let in_argument = |program: &str, word: &str| format!("{JOB}              command: [{program}, '{word}']\n");
    for (job, flags, is_unfilled) in [
        (in_env("$NOPE"), "", true),
        (in_env("$OUT"), "", true),
        (in_env("/data/$NOPE/x"), "", true),
        (in_env("/data/${NOPE}/x"), "", true),
        (in_env("/data/${NOPE-d}/x"), "", true),
        (in_env("/data/${NOPE-d}/x"), "--var A=1", true),
        (in_env("--lr ${NOPE}") + "              command: [python, a.py]\n", "--var A=1", true),
        (in_argument("python", "--x=$NOPE"), "", true),
        (in_argument("/app/serve", "--x=$NOPE"), "--var A=1", true),
        (in_env("/data/$$NOPE/$${NOPE}"), "--var A=1", false),
        (in_env("/opt/lib:$OUT"), "--var A=1", false),
        (in_env("$HOME/.cache"), "--var A=1", false),
        (replaced(&in_env("/usr/$LIB/libtcmalloc.so"), "name: OUT", "name: LD_PRELOAD"), "", false),
        (replaced(&in_env("/usr/$NOPE/libtcmalloc.so"), "name: OUT", "name: LD_PRELOAD"), "", true),
        (replaced(&in_env("$CONDA_DIR/init.sh"), "name: OUT", "name: BASH_ENV"), "", false),
        (in_env("$2y$10$ABC"), "", false),
        (in_env("run --lr $NOPE") + "              command: [sh, -c, 'eval $OUT']\n", "--var A=1", false),
        (in_argument("sh, -c", "$NOPE"), "--var A=1", false),
        (format!("{JOB}              workingDir: /my data\n                sets/${{NOPE}}\n"), "", true),
        (format!("{JOB}              workingDir: \"/data/\\\n                ${{NOPE}}\"\n"), "", true),
        (in_block("${NOPE}"), "", true),
        (in_block("${SETUP}\n                  python a.py $LR"), "", false),
    ] {
        let findings = Repo::with_job(&job).findings(&format!("--emit jobs {flags}"));
        assert_eq!(findings.contains(&"unfilled-placeholder".into()), is_unfilled, "{flags}: {job}");
    }
}

fn is_refused(job: &str, flags: &str) -> bool {
    Repo::with_job(job).findings(&format!("--emit jobs {flags}")).contains(&"unfilled-placeholder".into())
}

/// `value` is YAML, whose later lines get their indentation here.
fn with_mount_options(value: &str) -> String {
    let volume = "          volumes:\n          - name: v\n            csi:\n              driver: example.com\n";
    let value = value.replace('\n', "\n                  ");
    format!("{JOB}{volume}              volumeAttributes:\n                mountOptions: {value}\n")
}

fn with_setup(value: &str, command: &str) -> String {
    let value = value.replace('\n', "\n                  ");
    format!(
        "{JOB}              command: {command}\n              env:\n              - name: S\n                value: {value}\n"
    )
}

#[test]
fn a_csi_driver_keeps_the_names_that_it_fills_in_and_no_others() {
    for (attribute, variable, is_unfilled) in [
        ("csi.cert-manager.io/dns-names", "${POD_NAME}", false),
        ("csi.cert-manager.io/uri-sans", "$POD_UID", false),
        ("csi.cert-manager.io/dns-names", "${DOMAIN}", true),
        ("csi.cert-manager.io/issuer-name", "${POD_NAMESPACE}", true),
        ("mountOptions", "${pvc.metadata.name}", false),
        ("mountOptions", "${POD_NAMESPACE}", true),
        ("mountOptions", "${BUCKET}", true),
    ] {
        for layout in ["a,dir=@", ">-\na,\ndir=@", "|\na\ndir=@", "\"a,\\\ndir=@\""] {
            let job = with_mount_options(&layout.replace('@', variable)).replace("mountOptions", attribute);
            assert_eq!(["", "--var A=1"].map(|flags| is_refused(&job, flags)), [is_unfilled; 2], "{job}");
        }
    }
    assert!(is_refused(&format!("{JOB}              workingDir: /${{POD_NAME}}\n"), ""));
    let class = "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: a}\nprovisioner: example.com\n\
        parameters:\n  subDir: ${pvc.metadata.name}\n---\n";
    assert!(!is_refused(&[class, JOB].concat(), "--var A=1"));
}

#[test]
fn flink_and_spark_keep_the_names_that_they_fill_in() {
    let flink = "apiVersion: flink.apache.org/v1beta1\nkind: FlinkDeployment\nmetadata: {name: a}\nspec:\n  \
        image: flink:1.20\n  flinkVersion: v1_20\n  serviceAccount: flink\n  \
        jobManager: {resource: {memory: 2048m, cpu: 1}}\n  taskManager: {resource: {memory: 2048m, cpu: 1}}\n  \
        podTemplate: {spec: {containers: [{name: flink-main-container, env: [{name: DUMPS, value: /d}]}]}}\n";
    let spark = "apiVersion: sparkoperator.k8s.io/v1beta2\nkind: SparkApplication\nmetadata: {name: a}\nspec:\n  \
        type: Python\n  image: spark:4\n  sparkVersion: 4.0.0\n  mainApplicationFile: local:///a.py\n  \
        driver: {cores: 1}\n  executor: {cores: 1}\n";
    for (job, field, setting, is_unfilled) in [
        (flink, "flinkConfiguration", "env.java.opts.all: -Xloggc:${FLINK_LOG_PREFIX}.gc", false),
        (flink, "flinkConfiguration", "env.java.opts.all: -XX:HeapDumpPath=$DUMPS/${HOSTNAME}", false),
        (flink, "flinkConfiguration", "env.java.opts.all: -Xloggc:${LOGS}.gc", true),
        (flink, "flinkConfiguration", "state.checkpoints.dir: s3://a/${FLINK_LOG_PREFIX}", true),
        (flink, "logConfiguration", "logback-console.xml: <file>${log.file}</file>", false),
        (spark, "hadoopConf", "fs.s3a.buffer.dir: ${hadoop.tmp.dir}/${user.name}", false),
        (spark, "sparkConf", "spark.eventLog.dir: s3a://${BUCKET}", true),
        (spark, "sparkConf", "spark.eventLog.dir: s3a://${var.bucket}", true),
    ] {
        assert_eq!(is_refused(&format!("{job}  {field}:\n    {setting}\n"), "--var A=1"), is_unfilled, "{setting}");
    }
}

#[test]
fn several_lines_in_a_field_of_the_operator_may_be_a_script() {
    let job = "apiVersion: ray.io/v1\nkind: RayJob\nmetadata: {name: a}\nspec:\n  entrypoint: t\n  \
        clusterSelector: {ray.io/cluster: a}\n  metadata:\n    run: ";
    assert!(is_refused(&format!("{job}$DIR\n"), ""));
    assert!(!is_refused(&format!("{job}|\n      cd $DIR\n      t $LR\n"), ""));
}

#[test]
fn the_advice_for_a_name_that_is_meant_delivers_it_as_written() {
    let mark = "kustomize.toolkit.fluxcd.io/substitute: disabled";
    let repo = Repo::with_job(&with_mount_options("dir=${NODE}"));
    repo.muster("render").exits(1).says(mark);
    repo.edit("job.yaml", "  name: train", &format!("  name: train\n  annotations: {{{mark}}}"));
    repo.muster("render").exits(0).says("dir=${NODE}");

    let with_default = replaced(&with_mount_options("dir=${NODE}"), "replicas: 3", "replicas: ${WORKERS:-3}");
    Repo::with_job(&with_default).muster("render").exits(1).says("write out the value of any");

    let repo = Repo::with_job(&with_mount_options("dir=$${NODE}"));
    repo.muster("render --var A=1").exits(1).says("give the name any value");
    repo.muster("render --var NODE=1").exits(0).says("dir=${NODE}");
}

#[test]
fn an_env_value_that_a_shell_evaluates_keeps_its_variables() {
    for (script, is_evaluated) in [
        ("eval \"$S\"; t", true),
        ("a && D=$(eval echo ${S})", true),
        ("/bin/bash -e -lc \"$S\"", true),
        ("echo \"$S\" | sh", true),
        ("bash <<< $S", true),
        ("a; $(S)", true),
        ("eval t \\\n  $S", true),
        ("if a; then A=1 eval \"cd /; $(b) $S\"; fi", true),
        ("bash -o pipefail -c \"cd /; t $S\"", true),
        ("D=\"$(echo $S 2>&1 | envsubst)\"", true),
        ("a # it's \"\nbash -c 'eval $S'", true),
        ("cat <<E\nit's\nE\neval $S", true),
        ("exec $(S)", true),
        ("f() { eval $S; }; f", true),
        ("A=\"b c\" \\\n  eval $S", true),
        ("eval t $(S)", true),
        ("SETUP=a CONDA=b; t --dir $(S)", true),
        ("python main.py --mode eval --checkpoint $S", false),
        ("echo \"the eval of $S\"", false),
        ("a # eval $S", false),
        ("eval a | t $S", false),
        ("eval a || t $S", false),
        ("eval \"$(conda shell.bash activate $S)\"", false),
        ("curl -sL $S | bash", false),
        ("bash -c 't $S'", false),
        ("t \\\n  $(S)", false),
        ("D=$(S)", false),
        ("eval t \\$S", false),
        ("t $S", false),
        ("t -c $S", false),
        ("t --lr $(S)", false),
        ("bash run.sh $S", false),
        ("eval \"$(conda shell.bash hook)\"; t $S", false),
        ("eval $SS", false),
    ] {
        for (value, flags) in [("$SETUP", ""), ("${SETUP}", "--var A=1"), ("$CONDA/init", "")] {
            let job = with_setup(value, &format!("[sh, -c, {script:?}]"));
            assert_eq!(is_refused(&job, flags), !is_evaluated, "{job}");
        }
    }
    for command in ["[bash, run.sh, --data, $(S)]", "[python, t.py, -c, a.yaml, --data, $(S)]"] {
        assert!(is_refused(&with_setup("${DATA}", command), ""), "{command}");
    }
    assert!(is_refused(&with_setup("${S}", "[sh, -c, 'eval $S']"), ""));
    assert!(!is_refused(&with_setup("source $HOME/x", "[sh, -c, 'eval $S']"), "--var A=1"));
}

#[test]
fn a_value_is_judged_alike_however_the_file_breaks_its_lines() {
    for (layouts, is_unfilled) in [
        (["/a/$NOPE", "\"/a/\\\n$NOPE\""], [true, true]),
        (["ab$CD", "\"ab\\\n$CD\""], [false, true]),
        (["--a --b ${NOPE}", ">-\n--a\n--b ${NOPE}"], [false, true]),
        (["|\na\n${NOPE}", "\"a\\n${NOPE}\""], [false, false]),
    ] {
        for job in layouts.map(|value| with_setup(value, "[python, a.py]")) {
            assert_eq!(["", "--var A=1"].map(|flags| is_refused(&job, flags)), is_unfilled, "{job}");
        }
    }
    assert!(is_refused(&format!("{JOB}              command: [python, \"--x=/a/\\\n                $NOPE\"]\n"), ""));
    assert!(!is_refused(&format!("{JOB}              args: [\"a\\n$OWN\"]\n"), "--var A=1"));
    assert!(!is_refused(&format!("{JOB}              args:\n              - |\n                $OWN\n"), "--var A=1"));
    assert!(is_refused(
        &format!("{JOB}              args:\n              - >\n                --x=$NOPE\n"),
        "--var A=1"
    ));
}

#[test]
fn a_function_or_a_loop_may_read_what_the_script_sets_further_down() {
    for own in [
        "f() { t $TAG; }; TAG=x; f",
        "function f { t $TAG; }; TAG=x; f",
        "while a; do t $TAG; TAG=x; done",
        "trap \"t \\$TAG\" EXIT; TAG=x",
        "f() { local TAG; t $TAG; }",
        "mapfile -t TAG < f; t $TAG",
        "while getopts ab: TAG; do t $TAG; done",
        "let TAG=1; t $TAG",
        "mpirun bash -c \"TAG=x; t \\$TAG\"",
        "read -p \"which one?\" A TAG; t $TAG",
    ] {
        with_script(own).muster("render --var TAG=v1").exits(1).says("ambiguous-variable");
    }
    for (written, filled) in [("t $TAG; TAG=x", "t v1; TAG=x"), ("f() { t $TAG; }; TAG=$TAG", "f() { t v1; }; TAG=v1")]
    {
        assert_eq!(script(&with_script(written), "--var TAG=v1"), filled);
    }
    let meant = with_script("TAG=x; t $TAG");
    meant.edit("job.yaml", "  name: train", "  name: train\n  annotations: {muster/ignore: ambiguous-variable}");
    assert_eq!(script(&meant, "--var TAG=v1"), "TAG=x; t v1");
}

#[test]
fn a_quoted_exemption_does_not_change_a_job_in_silence() {
    let mark = "kustomize.toolkit.fluxcd.io/substitute: 'disabled'";
    let repo = with_script("t ${TAG}");
    repo.edit("job.yaml", "  name: train", &format!("  name: train\n  annotations: {{{mark}}}"));
    assert_eq!(repo.muster("render --var TAG=v1").exits(1).says("remove that mark to keep what runs").stdout, "");
    assert_eq!(script(&repo, "--var OTHER=1"), "t ${TAG}");
    assert_eq!(script(repo.edit("job.yaml", "'disabled'", "disabled"), "--var TAG=v1"), "t ${TAG}");

    let listed = replaced(JOB, "  name: train", "  name: train\n  annotations: {muster/restart-on: ConfigMap/c}");
    let map =
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c, labels: {{{mark}}}}}\ndata: {{a: $TAG}}\n");
    Repo::with_job(&format!("{listed}---\n{map}")).muster("render --var TAG=v1").exits(1).says("remove that mark");
}

#[test]
fn a_default_applies_beside_a_script_that_keeps_its_own() {
    let script = "              args:\n              - |\n                t ${A:-1}\n                image: ${B:-2}\n";
    let env = "              env:\n              - {name: C, value: 'a ${C:-3}'}\n";
    for (rest, folder) in [("", serde_json::Value::Null), ("              workingDir: ${D:-/d}\n", "/d".into())] {
        let container =
            &worker(&Repo::with_job(&[JOB, script, env, rest].concat()), "")["template"]["spec"]["containers"][0];
        assert_eq!(
            [&container["args"][0], &container["env"][0]["value"]],
            ["t ${A:-1}\nimage: ${B:-2}\n", "a ${C:-3}"]
        );
        assert_eq!(container["workingDir"], folder);
    }
}

#[test]
fn nor_is_a_variable_replaced_that_a_mounted_script_gets_from_its_container() {
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata:\n  run.sh: |\n    set -e\n    t v1 --tag $TAG\n---\n";
    let rest = "              env: [{name: TAG, value: own}]\n          volumes: [{name: v, configMap: {name: c}}]\n";
    let repo = Repo::with_job(&[map, JOB, rest].concat());
    assert!(places(&repo, "--emit jobs --var TAG=v1").contains(&"job.yaml:7 ambiguous-variable".into()));
    repo.muster("render --var TAG=own").exits(0).says("--tag own");
    repo.edit("job.yaml", "$TAG", "$${TAG}").muster("render --var TAG=v1").exits(0).says("--tag ${TAG}");
}

#[test]
fn a_file_of_variables_fills_in_the_names_inside_what_it_leaves_to_a_shell() {
    let repo = with_script("t ${V}");
    assert_eq!(script(repo.write("env", "B=abc\nV=${C-$B}\n"), "--var-file env"), "t ${C-abc}");
}

#[test]
fn an_operator_that_would_rename_a_job_of_the_last_release_stops_the_render() {
    for (written, variables) in [("${TAG^^}", "TAG=v1"), ("${W}", "B=b\nV=${C:-${B}}\nW=$V")] {
        let repo = Repo::with_job(&format!("{JOB}              workingDir: /a/{written}\n"));
        repo.write("a.env", variables).muster("render --var-file a.env").exits(1).says("set `version = 2`");
        repo.muster("render --var-file a.env --emit jobs").exits(0);
        repo.write("muster.toml", "version = 2").muster("render --var-file a.env").exits(0);
    }
}

#[test]
fn a_very_long_value_in_capitals_is_judged_like_any_other() {
    let repo = Repo::with_job(&format!("{JOB}              workingDir: A_{}\n", "A".repeat(70_000)));
    repo.muster("check --placeholders unknown").exits(0);
}
