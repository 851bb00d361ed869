//! Selects the policy that applies to a topic.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::civil::Date;

use super::Config;
use super::error::ConfigError;
use super::glob_pattern::{GlobMap, GlobPattern};
use super::internal_topics::is_internal_topic;
use super::location::ConfigLocation;
use super::part_policy::{PartPolicy, PartPolicyError, PartPolicyTable};
use super::policy::{DeadLetterTopicTemplate, PolicyMode, PolicyTable, ProducerExemption};
use super::registry::RegistryConfig;
use crate::schema::framing::{FramingDialect, RecordPart};

#[derive(Clone, Debug)]
pub struct Policy {
    /// Its `topics`, as written.
    pub patterns: Vec<String>,
    pub mode: PolicyMode,
    pub owner: Option<String>,
    pub dead_letter: Option<DeadLetterTopicTemplate>,
    pub exempt: Vec<ProducerExemption>,
    pub key: Option<PartPolicy>,
    pub value: Option<PartPolicy>,
}

#[derive(Debug)]
pub struct PolicySet {
    policies: Vec<Arc<Policy>>,
    dead_letter_topics: HashSet<DeadLetterTopicTemplate>,
    by_exact_name: HashMap<String, Arc<Policy>>,
    by_glob: GlobMap<Arc<GlobPolicy>>,
}

/// Why a topic has no policy, although a glob may match its name.
#[derive(Clone, Debug)]
pub enum TopicExclusion {
    DeadLetterTopic,
    InternalTopic,
    /// `pattern` is under `except` in the policy at `location`.
    Except {
        pattern: String,
        location: ConfigLocation,
    },
}

/// A policy, and the topics that its globs skip.
#[derive(Debug)]
struct GlobPolicy {
    policy: Arc<Policy>,
    except: GlobMap<TopicExclusion>,
    include_internal: bool,
}

impl PolicySet {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let mut policies = Vec::new();
        let mut location_by_pattern = HashMap::new();
        let mut by_exact_name = HashMap::new();
        let mut globs = Vec::new();
        for table in &config.policies {
            let policy = Arc::new(Policy::new(table, config.registry.get_dialect())?);
            if let RegistryConfig::Directory(_) = config.registry {
                reject_registry_rules(table, &policy)?;
            }
            let glob_policy = Arc::new(GlobPolicy::new(table, policy.clone())?);
            for (index, pattern) in table.topics.iter().enumerate() {
                let (text, location) = (pattern.as_str(), table.get_topic_location(index));
                if let Some(first) = location_by_pattern.insert(text, location.clone()) {
                    return Err(ConfigError::DuplicateTopicPattern {
                        pattern: text.into(),
                        first,
                        second: location,
                    });
                }
                if pattern.is_exact() {
                    by_exact_name.insert(text.to_owned(), policy.clone());
                } else {
                    globs.push((pattern, glob_policy.clone()));
                }
            }
            policies.push(policy);
        }
        Ok(Self {
            dead_letter_topics: policies
                .iter()
                .filter_map(|policy| policy.dead_letter.clone())
                .collect(),
            policies,
            by_exact_name,
            by_glob: GlobMap::new(globs).map_err(ConfigError::TopicPatternsTooComplex)?,
        })
    }

    /// An exact name takes precedence, then the globs in the order of [`GlobMap`]. Globs never
    /// match dead-letter topics, which hold invalid records by design.
    pub fn find_policy(&self, topic: &str) -> Option<&Arc<Policy>> {
        self.by_exact_name.get(topic).or_else(|| {
            self.find_by_glob(topic)
                .filter(|_| !self.is_dead_letter_topic(topic))
        })
    }

    /// For a topic that has no policy: what excludes it, or `None` if no pattern matches it.
    pub fn find_exclusion(&self, topic: &str) -> Option<&TopicExclusion> {
        match self.is_dead_letter_topic(topic) {
            true => Some(&TopicExclusion::DeadLetterTopic),
            false => (self.by_glob.iter_matches(topic).next())?.find_exclusion(topic),
        }
    }

    /// Every policy, in configuration order.
    pub fn as_slice(&self) -> &[Arc<Policy>] {
        &self.policies
    }

    pub(crate) fn is_dead_letter_topic(&self, name: &str) -> bool {
        self.dead_letter_topics
            .iter()
            .any(|pattern| match pattern.parse_source_topic(name) {
                Some("") => true,
                Some(source_topic) => (self
                    .by_exact_name
                    .get(source_topic)
                    .or_else(|| self.find_by_glob(source_topic)))
                .is_some_and(|policy| policy.dead_letter.as_ref() == Some(pattern)),
                None => false,
            })
    }

    fn find_by_glob(&self, topic: &str) -> Option<&Arc<Policy>> {
        (self.by_glob.iter_matches(topic))
            .find(|candidate| candidate.find_exclusion(topic).is_none())
            .map(|candidate| &candidate.policy)
    }
}

impl GlobPolicy {
    fn new(table: &PolicyTable, policy: Arc<Policy>) -> Result<Self, ConfigError> {
        let location = table.get_topic_location(0);
        if let Some(topic) = (table.except.iter()).find(|pattern| {
            pattern.is_exact() && policy.patterns.iter().any(|text| text == pattern.as_str())
        }) {
            let topic = topic.as_str().into();
            return Err(ConfigError::TopicListedInExcept { topic, location });
        }
        let glob_setting = (!table.except.is_empty()).then_some("except");
        if let Some(setting) = glob_setting.or(table.include_internal.then_some("include_internal"))
            && table.topics.iter().all(GlobPattern::is_exact)
        {
            let pattern = table.topics[0].as_str().into();
            return Err(ConfigError::GlobSettingWithoutGlobs {
                setting,
                pattern,
                location,
            });
        }
        let except = table.except.iter().map(|glob| {
            let (pattern, location) = (glob.as_str().into(), location.clone());
            (glob, TopicExclusion::Except { pattern, location })
        });
        Ok(Self {
            policy,
            except: GlobMap::new(except.collect()).map_err(ConfigError::TopicPatternsTooComplex)?,
            include_internal: table.include_internal,
        })
    }

    fn find_exclusion(&self, topic: &str) -> Option<&TopicExclusion> {
        self.except.iter_matches(topic).next().or_else(|| {
            (!self.include_internal && is_internal_topic(topic))
                .then_some(&TopicExclusion::InternalTopic)
        })
    }
}

impl Policy {
    pub fn new(table: &PolicyTable, dialect: FramingDialect) -> Result<Self, ConfigError> {
        let build_part_policy = |part: RecordPart, part_table: &PartPolicyTable| {
            (part_table.to_part_policy(part, dialect))
                .map_err(|cause| build_part_policy_error(table, part, cause))
        };
        Ok(Self {
            patterns: table
                .topics
                .iter()
                .map(|pattern| pattern.as_str().into())
                .collect(),
            mode: table.mode,
            owner: table.owner.clone(),
            dead_letter: table.dead_letter.clone(),
            exempt: table.exempt.clone(),
            key: table.key.as_ref().map_or(Ok(None), |part_table| {
                build_part_policy(RecordPart::Key, part_table)
            })?,
            value: build_part_policy(RecordPart::Value, &table.value)?,
        })
    }

    /// The mode for one producer, after exemptions.
    pub(crate) fn get_effective_mode(
        &self,
        client_id: &[u8],
        principal: Option<&str>,
        today: Date,
    ) -> PolicyMode {
        match self.mode {
            PolicyMode::Enforce
                if self
                    .exempt
                    .iter()
                    .any(|exemption| exemption.applies_to(client_id, principal, today)) =>
            {
                PolicyMode::Audit
            }
            mode => mode,
        }
    }

    pub(crate) fn validates_records(&self) -> bool {
        self.mode != PolicyMode::Off && (self.key.is_some() || self.value.is_some())
    }
}

/// A schema directory stores no rules.
fn reject_registry_rules(table: &PolicyTable, policy: &Policy) -> Result<(), ConfigError> {
    for (part, settings) in [
        (RecordPart::Key, &policy.key),
        (RecordPart::Value, &policy.value),
    ] {
        if settings
            .as_ref()
            .is_some_and(|settings| settings.registry_rules)
        {
            return Err(build_part_policy_error(
                table,
                part,
                PartPolicyError::RegistryRulesUnsupported,
            ));
        }
    }
    Ok(())
}

fn build_part_policy_error(
    table: &PolicyTable,
    part: RecordPart,
    cause: PartPolicyError,
) -> ConfigError {
    ConfigError::InvalidPartPolicy {
        pattern: table.topics[0].as_str().into(),
        location: table.get_topic_location(0),
        part,
        cause,
    }
}
