//! What Kubernetes accepts as the name of an object, and as the key and the value of a label.

/// Accepts what Kubernetes accepts as an object's name. Such a name is also safe in a URL path.
pub fn parse_name(name: &str) -> Result<String, String> {
    let is_label = |label: &str| {
        let legal = label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        legal && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    if name.len() <= 253 && name.split('.').all(is_label) {
        Ok(name.to_owned())
    } else {
        Err(format!("{name:?} is not a valid name: use up to 253 lower-case letters, digits, '-' and '.'"))
    }
}

pub fn is_label_value(value: &str) -> bool {
    let is_punctuation = |c: char| "-_.".contains(c);
    let has_legal_characters = value.chars().all(|c| c.is_ascii_alphanumeric() || is_punctuation(c));
    value.len() <= 63 && has_legal_characters && !value.starts_with(is_punctuation) && !value.ends_with(is_punctuation)
}

/// Accepts a name such as `zone`, with or without a prefix such as `example.com/`.
pub fn parse_label_key(key: &str) -> Result<String, String> {
    let (has_valid_prefix, name) = match key.split_once('/') {
        Some((prefix, name)) => (parse_name(prefix).is_ok(), name),
        None => (true, key),
    };
    if has_valid_prefix && !name.is_empty() && is_label_value(name) {
        Ok(key.to_owned())
    } else {
        Err(format!("{key:?} is not a valid label key"))
    }
}

/// Puts a namespace's name where `--target-kubeconfig` or `--target-context` has left room for it.
pub fn fill_in_namespace(text: &str, namespace: &str) -> String {
    text.replace("{namespace}", namespace)
}
