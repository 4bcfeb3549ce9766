//! A source that kustomize builds, once Argo CD has edited its kustomization.

use std::path::Path;

use super::AppSource;
use crate::apps::reading::AppReader;
use crate::apps::{App, RecipePart};
use crate::base::source::{Located, Location};
use crate::input::BuildError;
use crate::input::kustomize::{InputContent, InputRole, Kustomization};
use crate::yaml::{Node, map};

/// The key of Argo CD's settings that holds its flags for kustomize.
pub const BUILD_OPTIONS: &str = "kustomize.buildOptions";

/// The key's line and the next few, since the flags may be folded.
pub fn build_options_in(text: &str) -> Option<String> {
    Some(text.split_once(BUILD_OPTIONS)?.1.lines().take(5).collect())
}

pub fn add(source: &AppSource, folder: &Path, app: &mut App, reading: &mut AppReader) -> Result<(), BuildError> {
    let options = &source.fields["kustomize"];
    let own = reading.kustomizations.read(folder).ok_or_else(|| {
        BuildError::certain(
            app.place(options),
            "the source's folder has no kustomization",
            "add one, or remove `kustomize`",
        )
    })?;
    if let Some((checkout, _)) = &source.place {
        checkout.bring_for_edits(folder, options)?;
    }
    let mut root = own.root.clone();
    let edited = edit(&mut root, source, folder);
    let is_changed = own.root.is_map() && root != own.root;
    let kustomization = if is_changed { reading.kustomizations.edited(folder, own.source.clone(), root) } else { own };
    app.recipe.errors.extend(lacking_option(&kustomization, reading.build_options.as_deref()));
    source.environment.report_to(app);
    app.add(RecipePart::Kustomization(kustomization));
    edited
}

/// What Argo CD's `kustomize edit` commands do.
fn edit(root: &mut Node, source: &AppSource, folder: &Path) -> Result<(), BuildError> {
    let options = &source.fields["kustomize"];
    let expanded = |value: &Node| Node::from(source.environment.expand(value)).located(value);
    for field in ["namePrefix", "nameSuffix", "namespace"] {
        options[field].non_empty().into_iter().for_each(|value| root.set(field, value));
    }
    for image in options["images"].items() {
        let mut entry = image_entry(&expanded(image));
        let old = root["images"].named(entry["name"].str()).cloned().unwrap_or_default();
        for field in ["newName", "newTag", "digest"] {
            if entry[field].str() == "*" {
                entry.set(field, &old[field]);
            }
        }
        put_named(&mut root["images"], entry);
        root["images"].item_list().sort_by(|left, right| left["name"].str().cmp(right["name"].str()));
    }
    for replica in options["replicas"].items() {
        let count = &replica["count"];
        let number =
            count.str().parse::<i64>().map_or_else(|_| count.clone(), |number| Node::from(number).located(count));
        put_named(&mut root["replicas"], map! { "name" => &replica["name"], "count" => number });
    }
    let labels =
        Node::from_entries(options["commonLabels"].entries().iter().map(|(key, value)| (key.clone(), expanded(value))));
    if options["labelWithoutSelector"].is_true() && !labels.is_empty() {
        let in_templates = options["labelIncludeTemplates"].is_true();
        let is_alike =
            |it: &Node| !it["includeSelectors"].is_true() && it["includeTemplates"].is_true() == in_templates;
        let entries = root["labels"].item_list();
        let at = entries.iter().position(is_alike).unwrap_or_else(|| {
            entries.push(map! { "includeTemplates" => in_templates });
            entries.len() - 1
        });
        add_pairs(&mut entries[at], "pairs", &labels, options, "forceCommonLabels")?;
    } else {
        add_pairs(root, "commonLabels", &labels, options, "forceCommonLabels")?;
    }
    let mut annotations = options["commonAnnotations"].clone();
    if options["commonAnnotationsEnvsubst"].is_true() {
        annotations.entries_mut().for_each(|(_, value)| *value = expanded(value));
    }
    add_pairs(root, "commonAnnotations", &annotations, options, "forceCommonAnnotations")?;
    options["patches"].items().iter().for_each(|patch| root["patches"].push(patch));
    for component in options["components"].items() {
        let is_missing = options["ignoreMissingComponents"].is_true() && !folder.join(component.str()).exists();
        if !is_missing && root.get("components").is_none_or(|listed| !listed.items().contains(component)) {
            root["components"].push(component);
        }
    }
    Ok(())
}

/// Reads `NAME=NEW_NAME:TAG@DIGEST`, in which all but the name may be left out.
fn image_entry(written: &Node) -> Node {
    let (name, image) =
        written.str().split_once('=').map_or((None, written.str()), |(name, image)| (Some(name), image));
    let (image, digest) = image.split_once('@').map_or((image, None), |(image, digest)| (image, Some(digest)));
    let tagged = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (image, tag) = tagged.map_or((image, None), |(image, tag)| (image, Some(tag)));
    let part = |text: Option<&str>| text.map(|text| Node::from(text).located(written));
    map! {
        "name" => part(name.or(Some(image))),
        "newName" => part(name.and(Some(image))),
        "newTag" => part(tag),
        "digest" => part(digest),
    }
}

fn put_named(list: &mut Node, entry: Node) {
    list.item_list().retain(|old| old["name"] != entry["name"]);
    list.push(entry);
}

fn add_pairs(holder: &mut Node, field: &str, pairs: &Node, options: &Node, force: &str) -> Result<(), BuildError> {
    for (key, value) in pairs.entries() {
        let is_taken = holder.get(field).is_some_and(|old| old.get(key).is_some()) && !options[force].is_true();
        if is_taken && let Some(place) = Location::of(value.span()) {
            let cause = format!("the kustomization already sets `{key}`, so Argo CD cannot add it");
            return Err(BuildError::certain(place, cause, format!("remove one of the two, or set `{force}: true`")));
        }
        holder[field].set_entry(key, value);
    }
    Ok(())
}

/// By default Argo CD's kustomize reads no file from outside a kustomization's folder, and runs no Helm.
fn lacking_option(kustomization: &Kustomization, options: Option<&str>) -> Option<BuildError> {
    let inputs =
        kustomization.closure().into_iter().flat_map(|owner| owner.inputs.iter().map(move |input| (owner, input)));
    inputs.into_iter().find_map(|(owner, input)| {
        let is_outside = !input.path.starts_with(&owner.folder)
            || input.written().starts_with("..") && owner.folder.as_os_str().is_empty();
        let (flag, sign) = match input.content {
            _ if input.role == InputRole::Chart => ("--enable-helm", "--enable-helm"),
            InputContent::File(_) if is_outside => ("--load-restrictor LoadRestrictionsNone", "LoadRestrictionsNone"),
            _ => return None,
        };
        let cause = format!("Argo CD builds this only with `{flag}`");
        let help = format!("add that to `{BUILD_OPTIONS}` in argocd-cm, and keep that setting in this repo");
        let error = BuildError::certain(Location::of(input.entry.span())?, cause, help);
        options
            .is_none_or(|given| !given.contains(sign))
            .then_some(BuildError { is_certain: options.is_some(), ..error })
    })
}
