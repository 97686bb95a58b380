//! Everything that a client can ask of a host, with the rules for each call in one table.

use super::wire;
use crate::{Json, RpcError, method};

/// What a client must be allowed to do, in order to make a call. Each right includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Right {
    /// It may read sessions.
    Read,
    /// It may prompt, answer and change settings in sessions that exist.
    Drive,
    /// It has no limits.
    Full,
}

/// The call does no harm if its first attempt did arrive.
const REPEATABLE: bool = true;
const ONCE: bool = false;

macro_rules! calls {
    ($($(#[$doc:meta])* $variant:ident = $name:path, $is_repeatable:ident, $right:ident;)*) => {
        /// The method of a client's request or notification. Its parameters travel beside it as
        /// bytes, so that what we only relay is never serialised again.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Call {
            $($(#[$doc])* $variant,)*
            /// Any other method. It goes to the agent, unless it [is ours](Self::is_own).
            Other(String),
        }

        impl Call {
            /// The call with this method.
            pub fn parse(method: &str) -> Self {
                match method {
                    $($name => Self::$variant,)*
                    _ => Self::Other(method.into()),
                }
            }

            /// The method's name on the wire.
            pub fn method(&self) -> &str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other(method) => method,
                }
            }

            /// Whether it may be sent again when it is unknown whether it arrived.
            pub fn is_repeatable(&self) -> bool {
                match self {
                    $(Self::$variant => $is_repeatable,)*
                    Self::Other(_) => ONCE,
                }
            }

            /// The right that it needs as a request.
            pub fn right(&self) -> Right {
                match self {
                    $(Self::$variant => Right::$right,)*
                    Self::Other(_) => Right::Full,
                }
            }
        }
    };
}

calls! {
    /// Opens the connection. Any client may do that, but only a full one reaches an agent with it.
    Initialize = method::INITIALIZE, REPEATABLE, Full;
    /// Logs in to the agent.
    Authenticate = method::AUTHENTICATE, ONCE, Full;
    /// Logs out of the agent.
    Logout = method::LOGOUT, ONCE, Full;
    /// Asks the agent whether it is logged in.
    AuthStatus = method::AUTH_STATUS, REPEATABLE, Full;
    /// Makes a session, and attaches to it. A session that a repeat leaves behind is blank.
    NewSession = method::SESSION_NEW, REPEATABLE, Full;
    /// Makes a session with another's past, and attaches to it.
    ForkSession = method::SESSION_FORK, ONCE, Full;
    /// Attaches to a session at a [`Position`](wire::Position).
    LoadSession = method::SESSION_LOAD, REPEATABLE, Read;
    /// Attaches to a session at its end.
    ResumeSession = method::SESSION_RESUME, REPEATABLE, Read;
    /// Lists sessions as an editor knows them.
    ListSessions = method::SESSION_LIST, REPEATABLE, Read;
    /// Detaches from a session, and ends nothing.
    CloseSession = method::SESSION_CLOSE, REPEATABLE, Read;
    /// Deletes a session.
    DeleteSession = method::SESSION_DELETE, REPEATABLE, Full;
    /// Changes a session's mode.
    SetMode = method::SESSION_SET_MODE, REPEATABLE, Drive;
    /// Changes one of a session's options.
    SetOption = method::SESSION_SET_CONFIG_OPTION, REPEATABLE, Drive;
    /// Changes a session's model, in an agent that has no option for that.
    SetModel = method::SESSION_SET_MODEL, REPEATABLE, Drive;
    /// Gives a session a title.
    SetTitle = method::SESSION_SET_TITLE, REPEATABLE, Full;
    /// Gives the running turn a message. Without a turn, the message becomes a prompt.
    Steer = method::SESSION_STEERING, ONCE, Full;
    /// An editor's prompt. A presenter turns it into [`Prompt`](Self::Prompt).
    EditorPrompt = method::SESSION_PROMPT, ONCE, Full;
    /// An editor's cancel. A presenter turns it into [`Cancel`](Self::Cancel), except for a subagent.
    EditorCancel = method::SESSION_CANCEL, ONCE, Full;
    /// Withdraws one of the sender's own requests. Any client may send it as a notification.
    Withdraw = method::CANCEL_REQUEST, ONCE, Full;
    /// Queues a prompt.
    Prompt = wire::PROMPT, REPEATABLE, Drive;
    /// Ends some prompts.
    Cancel = wire::CANCEL, REPEATABLE, Drive;
    /// Answers or declines a [`Question`](super::Question).
    Answer = wire::ANSWER, REPEATABLE, Drive;
    /// Ends a session's agent. A repeat could end the next one.
    Stop = wire::STOP, ONCE, Full;
    /// Deletes a session if it has been silent for long enough.
    Expire = wire::EXPIRE, REPEATABLE, Full;
    /// Lists sessions with their states.
    List = wire::LIST, REPEATABLE, Read;
    /// Finds a session by a name, an id or a prefix.
    Find = wire::FIND, REPEATABLE, Read;
    /// Reads records without attaching.
    Read = wire::READ, REPEATABLE, Read;
    /// Reads the log of a session's keeper.
    KeeperLog = wire::KEEPER_LOG, REPEATABLE, Full;
    /// Renders Markdown and diffs.
    Render = wire::RENDER, REPEATABLE, Read;
    /// Resolves a directory on the host.
    Directory = wire::DIRECTORY, REPEATABLE, Full;
    /// Opens a link to a keeper. Only a host sends it.
    Introduce = wire::INTRODUCE, ONCE, Full;
    /// Tells a keeper of a login. Only a gateway sends it.
    Authenticated = wire::AUTHENTICATED, ONCE, Full;
    /// Copies a journal's segments. Only a node's mirror sends it.
    Copy = wire::COPY, ONCE, Full;
}

impl Call {
    /// Whether it belongs to our extension, which neither editors nor agents may see or speak.
    pub fn is_own(&self) -> bool {
        wire::is_own_method(self.method())
    }

    /// Whether its result names a session that did not exist before.
    pub fn makes_session(&self) -> bool {
        matches!(self, Self::NewSession | Self::ForkSession)
    }

    /// Whether it attaches to a session, and may say how that is set up.
    pub fn opens_session(&self) -> bool {
        self.makes_session() || matches!(self, Self::LoadSession | Self::ResumeSession)
    }

    /// Whether it changes a session's mode, model or options.
    pub fn changes_settings(&self) -> bool {
        matches!(self, Self::SetMode | Self::SetOption | Self::SetModel)
    }

    /// Whether a restricted client may make it without naming a session.
    pub fn is_for_whole_host(&self) -> bool {
        matches!(self, Self::ListSessions | Self::List | Self::Find | Self::Render)
    }

    /// The session that it goes to. For a subagent's child session, that is its root.
    pub fn session(&self, params: &Json) -> Option<String> {
        match self {
            Self::NewSession => None,
            _ => wire::session_of(params),
        }
    }

    /// Refuses to open, close or delete a child session, since that would happen to its root.
    pub fn check_target(&self, params: &Json) -> Result<(), RpcError> {
        let is_for_roots = matches!(
            self,
            Self::LoadSession | Self::ResumeSession | Self::CloseSession | Self::DeleteSession
        );
        if is_for_roots && wire::session_of(params) != params.get_text("sessionId") {
            let why = "A subagent's session comes and goes with its root";
            return Err(RpcError::invalid_params(why));
        }
        Ok(())
    }
}
