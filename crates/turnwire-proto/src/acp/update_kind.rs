use crate::{Gate, Json};

const PLANS: Gate = Gate::Client(&["/clientCapabilities/plan"]);
const NOTICES: Gate = Gate::Client(&["/clientCapabilities/session/notices"]);
const COMPACTION: Gate = Gate::Client(&["/clientCapabilities/session/compaction"]);
const SUBAGENTS: Gate = Gate::Client(&["/clientCapabilities/subagents"]);

macro_rules! update_kinds {
    ($($kind:ident $name:literal $gate:expr;)*) => {
        /// What a `session/update` is about: its `sessionUpdate` tag.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum UpdateKind {
            $(#[doc = concat!("`", $name, "`")] $kind,)*
            /// Any other tag, or none. Such an update is delivered like the rest.
            Unknown,
        }

        impl UpdateKind {
            /// The kind with this tag.
            #[inline]
            pub fn named(name: &str) -> Self {
                match name {
                    $($name => Self::$kind,)*
                    _ => Self::Unknown,
                }
            }

            /// The tag on the wire.
            #[inline]
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                    Self::Unknown => "unknown",
                }
            }

            /// What the client must have advertised to be sent this kind.
            pub fn gate(self) -> Gate {
                match self {
                    $(Self::$kind => $gate,)*
                    Self::Unknown => Gate::Open,
                }
            }
        }
    };
}

impl UpdateKind {
    /// The kind of an update object.
    pub fn of(update: &Json) -> Self {
        // Serialisers put the tag first, which saves scanning what may be a large image.
        let leading = update.as_str().strip_prefix(r#"{"sessionUpdate":""#);
        match leading.and_then(|rest| rest.split_once('"')).map(|(tag, _)| Self::named(tag)) {
            None | Some(Self::Unknown) => {
                update.get_text("sessionUpdate").map_or(Self::Unknown, |tag| Self::named(&tag))
            }
            Some(kind) => kind,
        }
    }
}

update_kinds! {
    AgentMessageChunk "agent_message_chunk" Gate::Open;
    AgentThoughtChunk "agent_thought_chunk" Gate::Open;
    UserMessageChunk "user_message_chunk" Gate::Open;
    ToolCall "tool_call" Gate::Open;
    ToolCallUpdate "tool_call_update" Gate::Open;
    Plan "plan" Gate::Open;
    AvailableCommandsUpdate "available_commands_update" Gate::Open;
    CurrentModeUpdate "current_mode_update" Gate::Open;
    ConfigOptionUpdate "config_option_update" Gate::Open;
    SessionInfoUpdate "session_info_update" Gate::Open;
    UsageUpdate "usage_update" Gate::Open;
    PlanUpdate "plan_update" PLANS;
    PlanRemoved "plan_removed" PLANS;
    Notice "notice" NOTICES;
    CompactionUpdate "compaction_update" COMPACTION;
    CompactionSummaryChunk "compaction_summary_chunk" COMPACTION;
    SubagentUpdate "subagent_update" SUBAGENTS;
    SessionMessage "session_message" SUBAGENTS;
    SessionMessageChunk "session_message_chunk" SUBAGENTS;
}

impl UpdateKind {
    /// Whether it starts a tool call or updates one.
    #[inline]
    pub fn is_about_tool_call(self) -> bool {
        matches!(self, Self::ToolCall | Self::ToolCallUpdate)
    }
}
